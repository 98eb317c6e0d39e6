# The least that the chart needs. See docs/installing.md.
image:
  repository: registry.example.com/temper
temporal:  # 1.31 or later. To get one, see deploy/temporal-values.yaml and docs/installing.md
  address: temporal.example.com:7233
  certSecret: temper-temporal  # for mTLS; or apiKeySecret
sites:
  default:
    gatewayUrl: https://temper.example.com:8443
    signingKeySecret: temper-signing
    tlsSecret: temper-gateway-tls
