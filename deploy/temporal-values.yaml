# A Temporal for Temper: values for Temporal's own Helm chart (github.com/temporalio/helm-charts, 1.6 or later).
# It needs a PostgreSQL, and in the namespace `temporal` these Secrets:
#   temporal-db   the key `password`, of a user who may create databases
#   temporal-tls  tls.crt, tls.key and ca.crt. The certificate serves as server and client, and has the name below.
# Temper's client certificate comes from the same CA, and that CA signs for nobody else. See docs/installing.md.
server:
  replicaCount: 2
  tls:
    internode: {enabled: true, secretName: temporal-tls, serverName: temporal-frontend.temporal.svc}
    frontend:
      enabled: true
      secretName: temporal-tls
      serverName: temporal-frontend.temporal.svc
      requireClientAuth: true
  config:
    logLevel: info
    namespaces:
      create: true
      namespace: [{name: temper, retention: 30d}]
    persistence:
      defaultStore: default
      visibilityStore: visibility
      numHistoryShards: 512  # it cannot be changed later
      datastores:
        default:
          sql: &database
            pluginName: postgres12
            connectAddr: postgresql.example.com:5432
            connectProtocol: tcp
            databaseName: temporal
            user: temporal
            existingSecret: temporal-db
            secretKey: password
            createDatabase: true
            manageSchema: true
        visibility:
          sql:
            <<: *database
            databaseName: temporal_visibility
web:
  enabled: false  # it would let whoever reaches it start any workflow. Give it a login before you turn it on
