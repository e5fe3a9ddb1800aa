apiVersion: apps/v1
kind: Deployment
metadata:
  name: convserve
spec:
  # The autoscaler owns `replicas`. An update frees a GPU before it asks for one.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: convserve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: convserve}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # Service links would add variables that begin with CONVSERVE_.
      enableServiceLinks: false
      # Longer than the preStop pause and --drain-timeout together.
      terminationGracePeriodSeconds: 45
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: convserve-models, readOnly: true}
      containers:
        - name: convserve
          image: convserve:gpu
          args:
            - --device=cuda
            - --http-listen=0.0.0.0:8000
            - --memory-limit=4GiB
            - --drain-timeout=30s
            - --log-format=json
            - --models=/models
            - --model-poll=15s
          env:
            # With no CPU limit, the server would otherwise count all of the node's cores.
            - name: CONVSERVE_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "2", memory: 8Gi, nvidia.com/gpu: 1}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          # The server is live once it has tried its models, and ready once each of them serves.
          startupProbe:
            grpc: {port: 50051, service: live}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50051, service: live}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Serves on while the pod's address leaves DNS.
            preStop:
              exec: {command: [sleep, "10"]}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: convserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: convserve}
