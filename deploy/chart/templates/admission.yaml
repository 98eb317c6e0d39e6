{{- /* Takes (list $ name), and ends in the middle of the policy's spec. */}}
{{- define "temper.policy" }}
{{- $name := include "temper.outsideName" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ $name }}}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ $name }}}
spec:
{{- end }}

{{- /* The same, for a policy that narrows what the worker may do. */}}
{{- define "temper.workerPolicy" }}
{{- include "temper.policy" . }}
  matchConditions:
    - name: worker
      expression: request.userInfo.username == 'system:serviceaccount:{{ (first .).Release.Namespace }}:temper-worker'
{{- end }}

{{- include "temper.policy" (list $ "signatures") }}
  matchConstraints:  # a signature counts only with its object's UID, so a creation, as in a restore, can forge none
    resourceRules:
      - apiGroups: [temper.metal]
        apiVersions: ["*"]
        resources: [hosts, machineclasses, metalmachines, subnets, nodesets, noderollouts]
        operations: [UPDATE]
      - {apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: ["*"], resources: [tempermachines], operations: [UPDATE]}
  validations:
    - message: an annotation temper.metal/signed-* must begin with the name of the user who writes it; take it out of any manifest
      reason: Forbidden
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key,
        !key.startsWith('temper.metal/signed-')
        || object.metadata.annotations[key].startsWith(request.userInfo.username + '\n')
        || has(oldObject.metadata.annotations) && key in oldObject.metadata.annotations
        && oldObject.metadata.annotations[key] == object.metadata.annotations[key])

{{- include "temper.policy" (list $ "console-users") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [temper.metal], apiVersions: ["*"], resources: [consolerequests], operations: [CREATE, UPDATE]}
  validations:
    - message: spec.user must be the name of the user who writes it
      reason: Forbidden
      expression: object.spec.user == request.userInfo.username || oldObject != null && object.spec == oldObject.spec

{{- include "temper.workerPolicy" (list $ "join-tokens") }}
  matchConstraints:  # a Role cannot tell one type of Secret from another
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  variables:
    - name: passwordKeys
      expression: "['password', 'new-password', 'rotated-password', 'previous-password']"
    - name: rotates  # `temper host rotate-password` sets the label, with its user's own rights
      expression: >-
        request.operation == 'UPDATE' && oldObject.type in ['Opaque', 'kubernetes.io/basic-auth']
        && 'temper.metal/rotated' in oldObject.metadata.?labels.orValue({})
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.?immutable == oldObject.?immutable
        && has(object.data) && has(oldObject.data) && 'password' in object.data && 'password' in oldObject.data
        && object.data.all(key, key in variables.passwordKeys || key in oldObject.data)
        && oldObject.data.all(key, key in variables.passwordKeys
        || key in object.data && object.data[key] == oldObject.data[key])
  validations:
    - message: temper-worker may write only its own bootstrap tokens, the inputs of plays, consoles' lines, and BMC passwords that it rotates
      reason: Forbidden
      expression: >-
        variables.rotates
        || [object, oldObject].all(secret, secret == null || secret.type in ['temper.metal/play', 'temper.metal/revision', 'temper.metal/console']
        || request.namespace == 'kube-system' && secret.type == 'bootstrap.kubernetes.io/token'
        && has(secret.metadata.annotations) && 'temper.metal/install' in secret.metadata.annotations)

{{- include "temper.workerPolicy" (list $ "reports") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE, DELETE]}
  validations:
    - message: temper-worker may write only its own ConfigMaps
      reason: Forbidden
      expression: >-
        [object, oldObject].all(each, each == null
        || has(each.metadata.labels) && 'temper.metal/report-of' in each.metadata.labels)

{{- if eq .Values.ansible.executor "job" }}
{{- include "temper.workerPolicy" (list $ "plays") }}
  matchConstraints:  # whoever may create any Job may act as any ServiceAccount
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE, DELETE]}
  validations:
    - message: temper-worker may write only Jobs that run under a NodeSet's ServiceAccount
      reason: Forbidden
      expression: >-
        [object, oldObject].all(job, job == null || has(job.spec.template.spec.serviceAccountName)
        && job.spec.template.spec.serviceAccountName.startsWith('temper-set-'))
{{- end }}
