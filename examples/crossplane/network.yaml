apiVersion: compute.ionoscloud.crossplane.io/v1alpha1
kind: Datacenter
metadata:
  name: shop
  labels:
    team: shop
spec:
  forProvider:
    name: shop
    location: de/txl
---
apiVersion: compute.ionoscloud.crossplane.io/v1alpha1
kind: Lan
metadata:
  name: public
spec:
  forProvider:
    name: public
    public: true
    datacenterConfig:
      datacenterIdSelector:
        matchLabels:
          team: shop
---
apiVersion: compute.ionoscloud.crossplane.io/v1alpha1
kind: IPBlock
metadata:
  name: front
spec:
  # Customers have these addresses in their allow-lists.
  deletionPolicy: Orphan
  forProvider:
    name: front
    location: de/txl
    size: 2
