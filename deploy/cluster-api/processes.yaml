# Temper's three processes, as clusterctl installs them. `make crds` copies them into the components file.
apiVersion: apps/v1
kind: Deployment
metadata: {name: temper-watcher, namespace: temper-system}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: temper-watcher}}
  template:
    metadata: {labels: {app.kubernetes.io/name: temper-watcher}}
    spec:
      serviceAccountName: temper-watcher
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: manager
          image: ${TEMPER_IMAGE}
          command: [temper-watcher]
          args:
            - --temporal-address=${TEMPORAL_ADDRESS}
            - --temporal-namespace=${TEMPORAL_NAMESPACE:=default}
            - --temporal-trusted=${TEMPORAL_TRUSTED:=false}
          env:  # unlike a flag, a variable that is empty counts as left out
            - {name: TEMPER_TEMPORAL_CA_FILE, value: '${TEMPORAL_CA_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_CERT_FILE, value: '${TEMPORAL_CERT_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_KEY_FILE, value: '${TEMPORAL_KEY_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_API_KEY_FILE, value: '${TEMPORAL_API_KEY_FILE:=""}'}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: temporal, mountPath: /etc/temporal, readOnly: true}]
      volumes:
        - {name: temporal, secret: {secretName: temper-temporal, optional: true}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: temper-worker, namespace: temper-system}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: temper-worker}}
  template:
    metadata: {labels: {app.kubernetes.io/name: temper-worker}}
    spec:
      serviceAccountName: temper-worker
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: ${TEMPER_IMAGE}
          command: [temper-worker]
          args:
            - --temporal-address=${TEMPORAL_ADDRESS}
            - --temporal-namespace=${TEMPORAL_NAMESPACE:=default}
            - --temporal-trusted=${TEMPORAL_TRUSTED:=false}
            - --gateway-url=${TEMPER_GATEWAY_URL}
            - --gateway-ca-file=/etc/temper/ca.crt
            - --signing-key-file=/etc/temper/signing.key
          env:  # unlike a flag, a variable that is empty counts as left out
            - {name: TEMPER_TEMPORAL_CA_FILE, value: '${TEMPORAL_CA_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_CERT_FILE, value: '${TEMPORAL_CERT_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_KEY_FILE, value: '${TEMPORAL_KEY_FILE:=""}'}
            - {name: TEMPER_TEMPORAL_API_KEY_FILE, value: '${TEMPORAL_API_KEY_FILE:=""}'}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: site, mountPath: /etc/temper, readOnly: true}
            - {name: temporal, mountPath: /etc/temporal, readOnly: true}
      volumes:
        - {name: temporal, secret: {secretName: temper-temporal, optional: true}}
        - name: site
          secret:
            secretName: temper-site
            items: [{key: ca.crt, path: ca.crt}, {key: signing.key, path: signing.key}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: temper-gateway, namespace: temper-system}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: temper-gateway}}
  template:
    metadata: {labels: {app.kubernetes.io/name: temper-gateway}}
    spec:
      serviceAccountName: temper-gateway
      nodeName: '${TEMPER_GATEWAY_NODE:=""}'
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gateway
          image: ${TEMPER_IMAGE}
          command: [temper-gateway]
          args:
            - --gateway-url=${TEMPER_GATEWAY_URL}
            - --gateway-ca-file=/etc/temper/ca.crt
            - --signing-key-file=/etc/temper/signing.key
            - --tls-cert-file=/etc/temper/tls.crt
            - --tls-key-file=/etc/temper/tls.key
            - --boot-iso=${TEMPER_BOOT_ISO:=/usr/share/temper/agent.iso}
            - --boot-iso-arm64=${TEMPER_BOOT_ISO_ARM64:=/usr/share/temper/agent-arm64.iso}
            - --cache-dir=/var/cache/temper
            - --network-boot=${TEMPER_NETWORK_BOOT:=off}  # it also needs network-boot.yaml
            - --network-boot-port=${TEMPER_NETWORK_BOOT_PORT:=8080}
          env:
            - {name: TEMPER_NETWORK_BOOT_ADDRESS, value: '${TEMPER_NETWORK_BOOT_ADDRESS:=""}'}
          ports: [{name: https, containerPort: 8443}]
          readinessProbe: {tcpSocket: {port: https}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: site, mountPath: /etc/temper, readOnly: true}
            - {name: cache, mountPath: /var/cache/temper}
      volumes:
        - {name: site, secret: {secretName: temper-site}}
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: temper-gateway, namespace: temper-system}
spec:
  type: ${TEMPER_GATEWAY_SERVICE_TYPE:=LoadBalancer}
  selector: {app.kubernetes.io/name: temper-gateway}
  ports: [{name: https, port: 8443, targetPort: https}]
