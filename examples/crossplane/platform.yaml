apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xwebservers.shop.example.org
spec:
  group: shop.example.org
  names: {kind: XWebServer, plural: xwebservers}
  claimNames: {kind: WebServer, plural: webservers}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [address]
              properties:
                size: {type: string, enum: [small, large], default: small}
                address: {type: integer, minimum: 0}
            status:
              type: object
              properties:
                ip: {type: string}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: web-server
spec:
  compositeTypeRef: {apiVersion: shop.example.org/v1, kind: XWebServer}
  patchSets:
    - name: named
      patches:
        - fromFieldPath: spec.claimRef.name
          toFieldPath: spec.forProvider.name
          transforms:
            - {type: string, string: {fmt: "web-%s"}}
  resources:
    - name: server
      base:
        apiVersion: compute.ionoscloud.crossplane.io/v1alpha1
        kind: Server
        spec:
          forProvider:
            ram: 2048
            datacenterConfig:
              datacenterIdRef: {name: shop}
      patches:
        - {type: PatchSet, patchSetName: named}
        - fromFieldPath: spec.size
          toFieldPath: spec.forProvider.cores
          transforms:
            - {type: map, map: {small: 1, large: 4}}
    - name: nic
      base:
        apiVersion: compute.ionoscloud.crossplane.io/v1alpha1
        kind: Nic
        spec:
          forProvider:
            dhcp: true
            datacenterConfig:
              datacenterIdRef: {name: shop}
            lanConfig:
              lanIdRef: {name: public}
            serverConfig:
              serverIdSelector: {matchControllerRef: true}
            ipsConfigs:
              ipsBlockConfigs:
                - ipBlockIdRef: {name: front}
      patches:
        - {type: PatchSet, patchSetName: named}
        - fromFieldPath: spec.address
          toFieldPath: spec.forProvider.ipsConfigs.ipsBlockConfigs[0].indexes[0]
        - type: ToCompositeFieldPath
          fromFieldPath: status.atProvider.ips[0]
          toFieldPath: status.ip
