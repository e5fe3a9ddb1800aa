# The folder of models. Pods on several nodes read it, so its storage class must allow that.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: convserve-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
