apiVersion: 1
providers:
  - name: deltasift
    type: file
    options:
      path: /dashboards
