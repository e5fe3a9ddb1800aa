apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [models.yaml, deployment.yaml, service.yaml, autoscaler.yaml]
images:
  # Set newName to where you pushed the image.
  - {name: convserve, newName: convserve, newTag: gpu}
