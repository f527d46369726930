# IONOS_CREDENTIALS holds {"token": "..."}.
apiVersion: ionoscloud.crossplane.io/v1alpha1
kind: ProviderConfig
metadata:
  name: default
spec:
  credentials:
    source: Environment
    env:
      name: IONOS_CREDENTIALS
