# Headless: the name resolves to every ready pod, and clients spread their calls over them. Behind a
# cluster IP, a client's one connection would carry all of its calls to one pod.
apiVersion: v1
kind: Service
metadata:
  name: convserve
  labels: {app.kubernetes.io/name: convserve}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: convserve}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 8000, targetPort: http}
    - {name: metrics, port: 9464, targetPort: metrics}
