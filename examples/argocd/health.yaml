# Teaches Argo CD a QueueSet's health:
#   kubectl patch configmap argocd-cm -n argocd --patch-file examples/argocd/health.yaml
data:
  resource.customizations.health.inorder.dev_QueueSet: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local conditions = {Ready = {}, Progressing = {}, Degraded = {}, Reconciling = {}}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    -- A disk or a node that is slow to come is a trouble, but not yet a reason to halt a sync.
    if conditions.Reconciling.status == "True" then
      return {status = "Progressing", message = conditions.Reconciling.message}
    elseif conditions.Degraded.status == "True" then
      return {status = "Degraded", message = conditions.Degraded.message}
    elseif conditions.Progressing.status == "True" then
      return {status = "Progressing", message = conditions.Progressing.message}
    elseif conditions.Ready.status ~= "True" then
      return {status = "Progressing", message = conditions.Ready.message}
    elseif status.paused then
      return {status = "Suspended", message = "Paused: it delivers nothing until `inorder resume --all`"}
    end
    return {status = "Healthy", message = conditions.Ready.message}
