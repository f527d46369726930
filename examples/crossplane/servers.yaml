apiVersion: shop.example.org/v1
kind: WebServer
metadata:
  name: blue
spec:
  address: 0
---
apiVersion: shop.example.org/v1
kind: WebServer
metadata:
  name: green
spec:
  address: 1
  size: large
