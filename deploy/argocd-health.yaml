# Argo CD's health check for Temper's resources. Merge it into the ConfigMap argocd-cm; see docs/gitops.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data:
  resource.customizations: |
    "temper.metal/*":
      health.lua: |
        if obj.kind == "Record" or obj.kind == "AddressLease" then
          return {status = "Healthy"}
        end
        local status, conditions = obj.status or {}, {}
        for _, condition in ipairs(status.conditions or {}) do
          conditions[condition.type] = condition
        end
        if conditions.Paused and conditions.Paused.status == "True" then
          return {status = "Suspended", message = conditions.Paused.message}
        end
        local ready = conditions.Ready
        if not ready then
          return {status = "Progressing", message = "Temper has not reported on it yet."}
        end
        local message = ready.reason .. ": " .. (ready.message or "")
        if conditions.Reconciling or (status.observedGeneration or obj.metadata.generation) ~= obj.metadata.generation then
          return {status = "Progressing", message = message}
        elseif conditions.Stalled then
          return {status = "Degraded", message = message}
        elseif ready.status == "True" then
          return {status = "Healthy", message = message}
        end
        return {status = "Suspended", message = message}
