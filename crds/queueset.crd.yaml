# Generated from crds/src. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuesets.inorder.dev
spec:
  group: inorder.dev
  names:
    kind: QueueSet
    plural: queuesets
    shortNames:
    - qs
    singular: queueset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.readyReplicas
      name: Up
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      name: Progress
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Health
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Durable queues and ordered workflows, held by one group of replicas. A
          transaction may span all of them.
        properties:
          spec:
            default: {}
            description: The replicas to run, and the queues and workflows that they hold.
            properties:
              access:
                description: "What labelled pods may do, by service account. All else is refused. Unset: those of this namespace may use every queue."
                items:
                  description: What the labelled pods of one service account may do.
                  properties:
                    admin:
                      description: Where it may do all of that, and inspect, repair, pause and cancel.
                      items:
                        description: A queue, a workflow or `sub/NAME`. A `*` at the end stands for any ending.
                        maxLength: 133
                        minLength: 1
                        pattern: ^(sub/)?[-._a-zA-Z0-9]*[*]?$
                        type: string
                      maxItems: 64
                      type: array
                    namespace:
                      description: Its namespace. Defaults to the QueueSet's.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    receive:
                      description: Where it may receive, settle its own locks, get any message, and subscribe.
                      items:
                        description: A queue, a workflow or `sub/NAME`. A `*` at the end stands for any ending.
                        maxLength: 133
                        minLength: 1
                        pattern: ^(sub/)?[-._a-zA-Z0-9]*[*]?$
                        type: string
                      maxItems: 64
                      type: array
                    send:
                      description: Where it may send and publish, and get or cancel what it sent.
                      items:
                        description: A queue, a workflow or `sub/NAME`. A `*` at the end stands for any ending.
                        maxLength: 133
                        minLength: 1
                        pattern: ^(sub/)?[-._a-zA-Z0-9]*[*]?$
                        type: string
                      maxItems: 64
                      type: array
                    serviceAccount:
                      description: Its name, or `*` for every one in the namespace.
                      maxLength: 253
                      pattern: ^([*]|[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$
                      type: string
                  required:
                  - serviceAccount
                  type: object
                maxItems: 256
                nullable: true
                type: array
              backup:
                description: Backups on a schedule, to S3, GCS or Azure.
                nullable: true
                properties:
                  keep:
                    default: 7
                    description: How many to keep. Older ones are deleted once a new one is whole.
                    format: uint32
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  schedule:
                    description: "When to take one, as a CronJob's schedule in UTC: `0 3 * * *`, or `@hourly`."
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        a schedule is five fields, as in 0 3 * * *, or one of @hourly, @daily, @weekly
                        and @monthly
                      rule: >-
                        self.matches('^(@(hourly|daily|weekly|monthly)|([-*,/0-9a-zA-Z]+
                        +){4}[-*,/0-9a-zA-Z]+)$')
                  secretName:
                    description: >-
                      A Secret whose keys become the backup's environment, such as
                      `AWS_ACCESS_KEY_ID`.
                    minLength: 1
                    nullable: true
                    type: string
                  serviceAccountName:
                    description: The service account that takes the backup, where the cloud gives rights to one.
                    minLength: 1
                    nullable: true
                    type: string
                  url:
                    description: "The folder that takes them: `s3://BUCKET/FOLDER`, `gs://BUCKET/FOLDER` or `az://CONTAINER/FOLDER`."
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        a url is s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH; another
                        endpoint, and credentials, go in the Secret
                      rule: self.matches('^(s3|gs|az)://[^/@?#]+(/[^?#]*)?$')
                required:
                - schedule
                - url
                type: object
              image:
                description: The image of the replicas and injected proxies. Defaults to the operator's own.
                minLength: 1
                nullable: true
                type: string
              podTemplate:
                description: >-
                  A pod template that is merged over the replicas' own. Containers here share a
                  pod with a replica and reach it at `localhost:7400`. Containers, volumes and
                  variables merge by name, so an init container named `inorder` adjusts the replica
                  itself.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              queues:
                description: >-
                  The queues. Changing them restarts no pod. One that is removed refuses sends,
                  and goes once it is empty.
                items:
                  description: A queue of messages.
                  properties:
                    backoff:
                      default:
                        initial: 1s
                        max: 60s
                        multiplier: 2.0
                      description: >-
                        The wait after each abandoned attempt. Up to a quarter is added to it, so that
                        messages that fail together do not return together.
                      properties:
                        initial:
                          default: 1s
                          description: The wait after the first failed attempt.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        max:
                          default: 60s
                          description: The longest wait.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        multiplier:
                          default: 2.0
                          description: Each wait is this many times the one before. At least 1.
                          format: double
                          minimum: 1.0
                          type: number
                      type: object
                    deadLetterQueue:
                      description: >-
                        Another queue, to which exhausted messages move in place of becoming dead
                        letters here. They stay here while it cannot take them. With it, `onExhausted`
                        defaults to `DeadLetter`.
                      maxLength: 63
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                          with a letter or digit
                        rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                    dedupWindow:
                      default: 10m
                      description: How long a message's dedup id is remembered.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    filter:
                      additionalProperties:
                        type: string
                      description: >-
                        Also take each published notification that has all of these properties. Never
                        empty.
                      maxProperties: 64
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: "a filter must not be empty: name at least one property, or leave the filter out"
                        rule: self.size() > 0
                    groups:
                      description: >-
                        Shares the workers among groups of messages, such as tenants, each with limits
                        of its own.
                      nullable: true
                      properties:
                        by:
                          description: >-
                            The property whose value names a message's group. Messages that lack it are one
                            group.
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxLocked:
                          description: "How many messages of each group may be locked at once. Unset: any number."
                          format: uint64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        rate:
                          description: How fast each group's messages may be delivered.
                          nullable: true
                          properties:
                            limit:
                              description: How many deliveries. At least 1.
                              format: uint64
                              minimum: 1.0
                              type: integer
                            per:
                              description: In how long. At least 1ms.
                              maxLength: 24
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                  87600h; there is no unit for days
                                rule: >-
                                  self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                  duration('87600h')
                          required:
                          - limit
                          - per
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .per
                            message: per must be at least 1ms
                            rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                      required:
                      - by
                      type: object
                    history:
                      description: "Keeps the messages that were completed, cancelled or discarded. Unset: they are deleted."
                      nullable: true
                      properties:
                        bodies:
                          description: Keep their bodies, as well as their properties and timelines. Defaults to false.
                          nullable: true
                          type: boolean
                        maxAge:
                          description: >-
                            How long a finished message is kept. Defaults to 24h. History gives way sooner
                            when the quota is reached.
                          maxLength: 24
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        maxMessages:
                          description: "How many finished messages are kept. Unset: any number."
                          format: uint64
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .maxAge
                        message: "maxAge must be above zero: leave history out to keep none"
                        rule: "!has(self.maxAge) || !self.maxAge.matches('^[0-9.].*[smh]$|^0$') || duration(self.maxAge) > duration('0s')"
                    indexBy:
                      description: >-
                        The message properties by which `inorder find` answers from an index. At most
                        8. One that is added later covers what is stored.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 8
                      type: array
                    lockDuration:
                      default: 60s
                      description: >-
                        How long a consumer may hold a message without renewing its lock, from 1s to
                        12h.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    maxAttempts:
                      default: 10
                      description: How many attempts may fail before a message is exhausted. 0 is unlimited.
                      format: uint32
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    maxLocked:
                      description: "How many messages may be locked at once, over all workers. Unset: any number."
                      format: uint64
                      minimum: 1.0
                      nullable: true
                      type: integer
                    maxMessages:
                      description: "Sends are refused once this many messages are held. Unset or 0: no limit."
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    maxSize:
                      description: "Sends are refused once this much is held, for example `500Mi`. Unset: no limit."
                      minimum: 1.0
                      nullable: true
                      pattern: >-
                        ^([1-9][0-9]{0,14}|[1-9][0-9]{0,6}\.[0-9]{1,7}|0\.0{0,3}[1-9][0-9]{0,6})([kMGTP]|[KMGTP]i)?$
                      x-kubernetes-int-or-string: true
                    name:
                      description: >-
                        The name that clients use, unique among the queues and workflows. At most 63
                        letters, digits, dots, dashes and underscores.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                          with a letter or digit
                        rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                    onExhausted:
                      description: "`DeadLetter` sets an exhausted message aside and lets its key go on. `Block` leaves it at the head of its key for an operator. Defaults to `Block` where there is an order, else to `DeadLetter`."
                      enum:
                      - DeadLetter
                      - Block
                      - null
                      nullable: true
                      type: string
                    order:
                      description: "`BestEffort` hands the oldest ready message to any consumer, `PerKey` keeps the messages of each key in order, and `Strict` keeps all in one order. Defaults to `PerKey` if `orderBy` is set, else to `BestEffort` for a queue and `Strict` for a workflow. Cannot change."
                      enum:
                      - BestEffort
                      - PerKey
                      - Strict
                      - null
                      nullable: true
                      type: string
                    orderBy:
                      description: The message property that is the key.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                    priorityBy:
                      description: >-
                        The message property that holds a priority from 0 to 9. Higher goes first,
                        within its group. A message that lacks it has 0. Order within a key always wins.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                    rate:
                      description: How fast messages may be delivered, over all workers.
                      nullable: true
                      properties:
                        limit:
                          description: How many deliveries. At least 1.
                          format: uint64
                          minimum: 1.0
                          type: integer
                        per:
                          description: In how long. At least 1ms.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                      required:
                      - limit
                      - per
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .per
                        message: per must be at least 1ms
                        rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                    timeout:
                      description: "How long one attempt may take, however often its lock is renewed. The attempt then fails. At least 1s. Unset: for ever."
                      maxLength: 24
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    ttl:
                      description: "A message this old is dead-lettered, unless it is locked, blocked or a started instance. Under `Block`, one that has failed is blocked instead. Unset: never."
                      maxLength: 24
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    when:
                      description: "With `filter`: a notification must also meet all of these conditions."
                      items:
                        description: A test of one property, as in Kubernetes' match expressions.
                        properties:
                          key:
                            description: The property's name.
                            maxLength: 256
                            minLength: 1
                            type: string
                          operator:
                            description: "`Gt` and `Lt` compare decimal numbers exactly."
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            description: >-
                              One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                              Put numbers in quotes.
                            items:
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: "order cannot change, because the messages already held depend on it: declare a new name and drain this one"
                    rule: "(has(self.order) ? self.order : has(self.orderBy) ? 'PerKey' : 'BestEffort') == (has(oldSelf.order) ? oldSelf.order : has(oldSelf.orderBy) ? 'PerKey' : 'BestEffort')"
                  - message: "orderBy needs order PerKey: set that, or leave order out"
                    rule: "!has(self.orderBy) || !has(self.order) || self.order == 'PerKey'"
                  - fieldPath: .lockDuration
                    message: lockDuration must be from 1s to 12h
                    rule: "!has(self.lockDuration) || !self.lockDuration.matches('^[0-9.].*[smh]$|^0$') || duration(self.lockDuration) >= duration('1s') && duration(self.lockDuration) <= duration('12h')"
                  - fieldPath: .timeout
                    message: "timeout must be at least 1s: leave it out to let an attempt take for ever"
                    rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) >= duration('1s')"
                  - fieldPath: .ttl
                    message: "ttl must be above zero: leave it out to keep messages for ever"
                    rule: "!has(self.ttl) || !self.ttl.matches('^[0-9.].*[smh]$|^0$') || duration(self.ttl) > duration('0s')"
                  - message: deadLetterQueue must be the name of another queue
                    rule: "!has(self.deadLetterQueue) || !has(self.name) || self.deadLetterQueue != self.name"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: "duplicate name: each queue and workflow needs a name of its own"
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              queuesFrom:
                description: >-
                  The other namespaces whose Queue and Workflow resources are merged in, or `*`
                  for all.
                items:
                  maxLength: 63
                  pattern: ^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 256
                type: array
              replicas:
                default: 3
                description: "How many copies of the data to run: 1, 3, 5 or 7. Queues work while a majority is up. May change at any time."
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: >-
                    replicas must be 1, 3, 5 or 7, because an even number survives no more failures
                    than the odd number below it
                  rule: self in [1, 3, 5, 7]
              resources:
                description: >-
                  CPU and memory for each replica's `inorder` container. Left out, it requests
                  100m and 256Mi and has no limits.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      description: >-
                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                        This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    description: The most that it may use, as for any container.
                    type: object
                  requests:
                    additionalProperties:
                      description: >-
                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                        This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    description: What the scheduler sets aside, as for any container.
                    type: object
                type: object
              restoreFrom:
                description: >-
                  A backup to start from, paused. It is read only when the QueueSet is new and
                  none of its volumes holds data, and it cannot be added later. While `queues` and
                  `workflows` are both empty, the backup's stay.
                nullable: true
                properties:
                  claimName:
                    description: "In place of `url`: a PersistentVolumeClaim in this namespace that holds the backup."
                    minLength: 1
                    nullable: true
                    type: string
                  path:
                    description: "With `claimName`: the file that `inorder backup` wrote, from the root of that volume."
                    minLength: 1
                    nullable: true
                    type: string
                  secretName:
                    description: "With `url`: a Secret, as in `backup.secretName`."
                    minLength: 1
                    nullable: true
                    type: string
                  url:
                    description: A backup in S3, GCS or Azure, or a folder of them, of which the newest is taken.
                    maxLength: 1024
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        a url is s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH; another
                        endpoint, and credentials, go in the Secret
                      rule: self.matches('^(s3|gs|az)://[^/@?#]+(/[^?#]*)?$')
                type: object
                x-kubernetes-validations:
                - message: >-
                    restoreFrom takes either url, with secretName if it needs one, or both
                    claimName and path
                  rule: "has(self.url) ? !has(self.claimName) && !has(self.path) : has(self.claimName) && has(self.path) && !has(self.secretName)"
              runtimeQueues:
                description: >-
                  Lets applications make, change and delete queues of their own at run time, as
                  SQS's `CreateQueue` does. Those outlive every change of this resource.
                nullable: true
                type: boolean
              schedules:
                description: Messages to send at set times.
                items:
                  description: >-
                    Sends a message at each due time. The message has the schedule's name in the
                    property `inorder-schedule`, and the due time in `inorder-due-time`.
                  properties:
                    body:
                      description: The message's body. At most 8 KiB, with the properties.
                      maxLength: 8192
                      nullable: true
                      type: string
                    catchUp:
                      description: >-
                        How many of the due times that fell in downtime are still sent, the latest
                        ones. Defaults to 1.
                      format: uint32
                      maximum: 1000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    cron:
                      description: >-
                        Five fields, as in `0 3 * * *`; a name such as `@daily`; or `@every` and a
                        duration of whole seconds, as in `@every 10s`.
                      maxLength: 256
                      minLength: 1
                      type: string
                    key:
                      description: The message's key. Defaults to the schedule's name.
                      maxLength: 256
                      nullable: true
                      type: string
                    name:
                      description: Unique among the schedules.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                          with a letter or digit
                        rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                    overlap:
                      description: "What happens at a due time while the last message is unfinished: `Send` another, which is the default, or `Skip` that time."
                      enum:
                      - Send
                      - Skip
                      - null
                      nullable: true
                      type: string
                    properties:
                      additionalProperties:
                        type: string
                      description: The message's properties.
                      type: object
                    queue:
                      description: One of this QueueSet's `queues` or `workflows`.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                          with a letter or digit
                        rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                    timeZone:
                      description: >-
                        The IANA name of the zone that `cron` is in, such as `Europe/Berlin`. Defaults
                        to UTC.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - cron
                  - name
                  - queue
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              storage:
                default:
                  size: 10Gi
                  whenDeleted: Retain
                description: Each replica's volume.
                properties:
                  size:
                    default: 10Gi
                    description: >-
                      The size of each volume. Half of it is the quota for messages. It may grow if
                      the storage class allows, and never shrinks.
                    minimum: 1.0
                    pattern: >-
                      ^([1-9][0-9]{0,14}|[1-9][0-9]{0,6}\.[0-9]{1,7}|0\.0{0,3}[1-9][0-9]{0,6})([kMGTP]|[KMGTP]i)?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: The storage class of new volumes. Defaults to the cluster's.
                    nullable: true
                    type: string
                  whenDeleted:
                    default: Retain
                    description: "`Retain` keeps the volumes when the QueueSet is deleted, so that applying it again brings the messages back. `Delete` deletes them with it."
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
              workflows:
                description: The workflows. They take every setting that a queue does.
                items:
                  description: A queue whose messages, called instances, each pass through a list of steps.
                  properties:
                    backoff:
                      default:
                        initial: 1s
                        max: 60s
                        multiplier: 2.0
                      description: >-
                        The wait after each abandoned attempt. Up to a quarter is added to it, so that
                        messages that fail together do not return together.
                      properties:
                        initial:
                          default: 1s
                          description: The wait after the first failed attempt.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        max:
                          default: 60s
                          description: The longest wait.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        multiplier:
                          default: 2.0
                          description: Each wait is this many times the one before. At least 1.
                          format: double
                          minimum: 1.0
                          type: number
                      type: object
                    dedupWindow:
                      default: 10m
                      description: How long a message's dedup id is remembered.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    filter:
                      additionalProperties:
                        type: string
                      description: >-
                        Also take each published notification that has all of these properties. Never
                        empty.
                      maxProperties: 64
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: "a filter must not be empty: name at least one property, or leave the filter out"
                        rule: self.size() > 0
                    groups:
                      description: >-
                        Shares the workers among groups of messages, such as tenants, each with limits
                        of its own.
                      nullable: true
                      properties:
                        by:
                          description: >-
                            The property whose value names a message's group. Messages that lack it are one
                            group.
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxLocked:
                          description: "How many messages of each group may be locked at once. Unset: any number."
                          format: uint64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        rate:
                          description: How fast each group's messages may be delivered.
                          nullable: true
                          properties:
                            limit:
                              description: How many deliveries. At least 1.
                              format: uint64
                              minimum: 1.0
                              type: integer
                            per:
                              description: In how long. At least 1ms.
                              maxLength: 24
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                  87600h; there is no unit for days
                                rule: >-
                                  self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                  duration('87600h')
                          required:
                          - limit
                          - per
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .per
                            message: per must be at least 1ms
                            rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                      required:
                      - by
                      type: object
                    history:
                      default:
                        maxAge: 24h
                        maxInstances: 10000
                      description: How many finished instances to keep, and for how long.
                      properties:
                        maxAge:
                          default: 24h
                          description: How long a finished instance is kept.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                        maxInstances:
                          default: 10000
                          description: How many finished instances are kept. 0 keeps none.
                          format: uint64
                          minimum: 0.0
                          type: integer
                      type: object
                    indexBy:
                      description: >-
                        The message properties by which `inorder find` answers from an index. At most
                        8. One that is added later covers what is stored.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 8
                      type: array
                    lockDuration:
                      default: 60s
                      description: >-
                        How long a consumer may hold a message without renewing its lock, from 1s to
                        12h.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    maxAttempts:
                      default: 10
                      description: How many attempts may fail before a message is exhausted. 0 is unlimited.
                      format: uint32
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    maxLocked:
                      description: "How many messages may be locked at once, over all workers. Unset: any number."
                      format: uint64
                      minimum: 1.0
                      nullable: true
                      type: integer
                    maxMessages:
                      description: "Sends are refused once this many messages are held. Unset or 0: no limit."
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    maxSize:
                      description: "Sends are refused once this much is held, for example `500Mi`. Unset: no limit."
                      minimum: 1.0
                      nullable: true
                      pattern: >-
                        ^([1-9][0-9]{0,14}|[1-9][0-9]{0,6}\.[0-9]{1,7}|0\.0{0,3}[1-9][0-9]{0,6})([kMGTP]|[KMGTP]i)?$
                      x-kubernetes-int-or-string: true
                    name:
                      description: >-
                        The name that clients use, unique among the queues and workflows. At most 63
                        letters, digits, dots, dashes and underscores.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                          with a letter or digit
                        rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                    onExhausted:
                      description: "`DeadLetter` sets an exhausted message aside and lets its key go on. `Block` leaves it at the head of its key for an operator. Defaults to `Block` where there is an order, else to `DeadLetter`."
                      enum:
                      - DeadLetter
                      - Block
                      - null
                      nullable: true
                      type: string
                    onFailure:
                      description: Steps that clean up after a started instance is exhausted or cancelled.
                      items:
                        description: "One step: a delay, a wait for a notification, several steps in parallel, or else work for a worker."
                        properties:
                          backoff:
                            description: Replaces parts of the workflow's `backoff` for this worker's step.
                            nullable: true
                            properties:
                              initial:
                                description: The wait after the first failed attempt.
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              max:
                                description: The longest wait.
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              multiplier:
                                description: Each wait is this many times the one before. At least 1.
                                format: double
                                minimum: 1.0
                                nullable: true
                                type: number
                            type: object
                          compensate:
                            description: >-
                              The name of the worker's step that undoes this one. It is declared by this
                              alone, and runs if the instance fails or is cancelled once this step has been
                              delivered.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          delay:
                            description: Makes this a step that only waits this long.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          lockDuration:
                            description: Replaces the workflow's `lockDuration` for this worker's step.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          maxAttempts:
                            description: Replaces the workflow's `maxAttempts` for this worker's step.
                            format: uint32
                            maximum: 4294967295.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          maxLocked:
                            description: "How many instances may be locked at this worker's step at once. Unset: any number."
                            format: uint64
                            minimum: 1.0
                            nullable: true
                            type: integer
                          name:
                            description: The name that workers see, unique among the workflow's `steps` and `onFailure`.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                                with a letter or digit
                              rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                          parallel:
                            description: >-
                              Makes this a step that runs these at once, and ends when all have completed. At
                              most 16.
                            items:
                              description: >-
                                A part of a parallel step, with its own lock, attempts and output. It takes a
                                step's settings, but for `pivot`.
                              properties:
                                backoff:
                                  description: Replaces parts of the workflow's `backoff` for this worker's step.
                                  nullable: true
                                  properties:
                                    initial:
                                      description: The wait after the first failed attempt.
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    max:
                                      description: The longest wait.
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    multiplier:
                                      description: Each wait is this many times the one before. At least 1.
                                      format: double
                                      minimum: 1.0
                                      nullable: true
                                      type: number
                                  type: object
                                compensate:
                                  description: >-
                                    The name of the worker's step that undoes this one. It is declared by this
                                    alone, and runs if the instance fails or is cancelled once this step has been
                                    delivered.
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  type: string
                                delay:
                                  description: Makes this a step that only waits this long.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                lockDuration:
                                  description: Replaces the workflow's `lockDuration` for this worker's step.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                maxAttempts:
                                  description: Replaces the workflow's `maxAttempts` for this worker's step.
                                  format: uint32
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                maxLocked:
                                  description: "How many instances may be locked at this worker's step at once. Unset: any number."
                                  format: uint64
                                  minimum: 1.0
                                  nullable: true
                                  type: integer
                                name:
                                  description: The name that workers see, unique among the workflow's `steps` and `onFailure`.
                                  maxLength: 63
                                  type: string
                                parallel:
                                  description: "Refused: parallel steps do not nest. Start a child workflow instead."
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  type: array
                                rate:
                                  description: How fast this worker's step may be delivered.
                                  nullable: true
                                  properties:
                                    limit:
                                      description: How many deliveries. At least 1.
                                      format: uint64
                                      minimum: 1.0
                                      type: integer
                                    per:
                                      description: In how long. At least 1ms.
                                      maxLength: 24
                                      type: string
                                  required:
                                  - limit
                                  - per
                                  type: object
                                timeout:
                                  description: >-
                                    Replaces the workflow's `timeout` for this worker's step. A wait is bounded by
                                    `waitFor.timeout` instead.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                waitFor:
                                  description: >-
                                    Makes this a step that waits for a published notification. One that comes early
                                    is kept.
                                  nullable: true
                                  properties:
                                    correlateBy:
                                      description: "A property that the notification must share with the instance's trigger. Unset: any match will do."
                                      maxLength: 256
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    filter:
                                      additionalProperties:
                                        type: string
                                      description: The properties that the notification must have. Never empty.
                                      maxProperties: 64
                                      type: object
                                    onTimeout:
                                      description: >-
                                        At the timeout, `Fail` exhausts the instance, and is the default. `Continue`
                                        goes on, with the property `STEP.timedOut` set to `true`.
                                      enum:
                                      - Fail
                                      - Continue
                                      - null
                                      nullable: true
                                      type: string
                                    timeout:
                                      description: "How long to wait at the step. Unset: for ever."
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    when:
                                      description: The notification must also meet all of these conditions.
                                      items:
                                        description: A test of one property, as in Kubernetes' match expressions.
                                        properties:
                                          key:
                                            description: The property's name.
                                            maxLength: 256
                                            minLength: 1
                                            type: string
                                          operator:
                                            description: "`Gt` and `Lt` compare decimal numbers exactly."
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            - Gt
                                            - Lt
                                            type: string
                                          values:
                                            description: >-
                                              One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                              Put numbers in quotes.
                                            items:
                                              type: string
                                            maxItems: 64
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      maxItems: 16
                                      type: array
                                  required:
                                  - filter
                                  type: object
                                when:
                                  description: >-
                                    The step is passed over unless the instance's properties meet all of these
                                    conditions. If `Gt` or `Lt` decides and the property is missing or not a number, the
                                    instance blocks.
                                  items:
                                    description: A test of one property, as in Kubernetes' match expressions.
                                    properties:
                                      key:
                                        description: The property's name.
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: "`Gt` and `Lt` compare decimal numbers exactly."
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        description: >-
                                          One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                          Put numbers in quotes.
                                        items:
                                          type: string
                                        maxItems: 64
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  maxItems: 16
                                  type: array
                              required:
                              - name
                              type: object
                            maxItems: 16
                            minItems: 1
                            nullable: true
                            type: array
                          pivot:
                            description: "Once this worker's step has completed, nothing is undone: a failure blocks the instance, and a cancel is refused."
                            nullable: true
                            type: boolean
                          rate:
                            description: How fast this worker's step may be delivered.
                            nullable: true
                            properties:
                              limit:
                                description: How many deliveries. At least 1.
                                format: uint64
                                minimum: 1.0
                                type: integer
                              per:
                                description: In how long. At least 1ms.
                                maxLength: 24
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                            required:
                            - limit
                            - per
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .per
                              message: per must be at least 1ms
                              rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                          timeout:
                            description: >-
                              Replaces the workflow's `timeout` for this worker's step. A wait is bounded by
                              `waitFor.timeout` instead.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          waitFor:
                            description: >-
                              Makes this a step that waits for a published notification. One that comes early
                              is kept.
                            nullable: true
                            properties:
                              correlateBy:
                                description: "A property that the notification must share with the instance's trigger. Unset: any match will do."
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              filter:
                                additionalProperties:
                                  type: string
                                description: The properties that the notification must have. Never empty.
                                maxProperties: 64
                                type: object
                                x-kubernetes-validations:
                                - message: "a filter must not be empty: name at least one property, or leave the filter out"
                                  rule: self.size() > 0
                              onTimeout:
                                description: >-
                                  At the timeout, `Fail` exhausts the instance, and is the default. `Continue`
                                  goes on, with the property `STEP.timedOut` set to `true`.
                                enum:
                                - Fail
                                - Continue
                                - null
                                nullable: true
                                type: string
                              timeout:
                                description: "How long to wait at the step. Unset: for ever."
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              when:
                                description: The notification must also meet all of these conditions.
                                items:
                                  description: A test of one property, as in Kubernetes' match expressions.
                                  properties:
                                    key:
                                      description: The property's name.
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    operator:
                                      description: "`Gt` and `Lt` compare decimal numbers exactly."
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                      - Gt
                                      - Lt
                                      type: string
                                    values:
                                      description: >-
                                        One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                        Put numbers in quotes.
                                      items:
                                        type: string
                                      maxItems: 64
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                maxItems: 16
                                type: array
                            required:
                            - filter
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .timeout
                              message: "timeout must be above zero: leave it out to wait for ever"
                              rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) > duration('0s')"
                          when:
                            description: >-
                              The step is passed over unless the instance's properties meet all of these
                              conditions. If `Gt` or `Lt` decides and the property is missing or not a number, the
                              instance blocks.
                            items:
                              description: A test of one property, as in Kubernetes' match expressions.
                              properties:
                                key:
                                  description: The property's name.
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                operator:
                                  description: "`Gt` and `Lt` compare decimal numbers exactly."
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - Gt
                                  - Lt
                                  type: string
                                values:
                                  description: >-
                                    One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                    Put numbers in quotes.
                                  items:
                                    type: string
                                  maxItems: 64
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 16
                            type: array
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: "a step is of one kind: a delay, a waitFor, a parallel, or a worker's step, which alone takes maxAttempts, lockDuration, backoff, timeout, maxLocked, rate, compensate and pivot; the timeout of a wait goes inside waitFor"
                          rule: "(has(self.delay) ? 1 : 0) + (has(self.waitFor) ? 1 : 0) + (has(self.parallel) ? 1 : 0) + (has(self.maxAttempts) || has(self.lockDuration) || has(self.backoff) || has(self.timeout) || has(self.maxLocked) || has(self.rate) || has(self.compensate) || has(self.pivot) ? 1 : 0) <= 1"
                        - fieldPath: .lockDuration
                          message: lockDuration must be from 1s to 12h
                          rule: "!has(self.lockDuration) || !self.lockDuration.matches('^[0-9.].*[smh]$|^0$') || duration(self.lockDuration) >= duration('1s') && duration(self.lockDuration) <= duration('12h')"
                        - fieldPath: .timeout
                          message: "timeout must be at least 1s: leave it out to let an attempt take for ever"
                          rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) >= duration('1s')"
                      maxItems: 64
                      type: array
                    order:
                      description: "`BestEffort` hands the oldest ready message to any consumer, `PerKey` keeps the messages of each key in order, and `Strict` keeps all in one order. Defaults to `PerKey` if `orderBy` is set, else to `BestEffort` for a queue and `Strict` for a workflow. Cannot change."
                      enum:
                      - BestEffort
                      - PerKey
                      - Strict
                      - null
                      nullable: true
                      type: string
                    orderBy:
                      description: The message property that is the key.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                    priorityBy:
                      description: >-
                        The message property that holds a priority from 0 to 9. Higher goes first,
                        within its group. A message that lacks it has 0. Order within a key always wins.
                      maxLength: 256
                      minLength: 1
                      nullable: true
                      type: string
                    rate:
                      description: How fast messages may be delivered, over all workers.
                      nullable: true
                      properties:
                        limit:
                          description: How many deliveries. At least 1.
                          format: uint64
                          minimum: 1.0
                          type: integer
                        per:
                          description: In how long. At least 1ms.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                              87600h; there is no unit for days
                            rule: >-
                              self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                              duration('87600h')
                      required:
                      - limit
                      - per
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .per
                        message: per must be at least 1ms
                        rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                    steps:
                      default:
                      - name: run
                      description: >-
                        What an instance does, in order. An instance keeps the list in force when it
                        reaches the head of its key, until `inorder migrate` moves it.
                      items:
                        description: "One step: a delay, a wait for a notification, several steps in parallel, or else work for a worker."
                        properties:
                          backoff:
                            description: Replaces parts of the workflow's `backoff` for this worker's step.
                            nullable: true
                            properties:
                              initial:
                                description: The wait after the first failed attempt.
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              max:
                                description: The longest wait.
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              multiplier:
                                description: Each wait is this many times the one before. At least 1.
                                format: double
                                minimum: 1.0
                                nullable: true
                                type: number
                            type: object
                          compensate:
                            description: >-
                              The name of the worker's step that undoes this one. It is declared by this
                              alone, and runs if the instance fails or is cancelled once this step has been
                              delivered.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          delay:
                            description: Makes this a step that only waits this long.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          lockDuration:
                            description: Replaces the workflow's `lockDuration` for this worker's step.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          maxAttempts:
                            description: Replaces the workflow's `maxAttempts` for this worker's step.
                            format: uint32
                            maximum: 4294967295.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          maxLocked:
                            description: "How many instances may be locked at this worker's step at once. Unset: any number."
                            format: uint64
                            minimum: 1.0
                            nullable: true
                            type: integer
                          name:
                            description: The name that workers see, unique among the workflow's `steps` and `onFailure`.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                a name must be 1 to 63 letters, digits, dots, dashes and underscores, and start
                                with a letter or digit
                              rule: self.matches('^[a-zA-Z0-9][-.\\w]*$')
                          parallel:
                            description: >-
                              Makes this a step that runs these at once, and ends when all have completed. At
                              most 16.
                            items:
                              description: >-
                                A part of a parallel step, with its own lock, attempts and output. It takes a
                                step's settings, but for `pivot`.
                              properties:
                                backoff:
                                  description: Replaces parts of the workflow's `backoff` for this worker's step.
                                  nullable: true
                                  properties:
                                    initial:
                                      description: The wait after the first failed attempt.
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    max:
                                      description: The longest wait.
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    multiplier:
                                      description: Each wait is this many times the one before. At least 1.
                                      format: double
                                      minimum: 1.0
                                      nullable: true
                                      type: number
                                  type: object
                                compensate:
                                  description: >-
                                    The name of the worker's step that undoes this one. It is declared by this
                                    alone, and runs if the instance fails or is cancelled once this step has been
                                    delivered.
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  type: string
                                delay:
                                  description: Makes this a step that only waits this long.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                lockDuration:
                                  description: Replaces the workflow's `lockDuration` for this worker's step.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                maxAttempts:
                                  description: Replaces the workflow's `maxAttempts` for this worker's step.
                                  format: uint32
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                maxLocked:
                                  description: "How many instances may be locked at this worker's step at once. Unset: any number."
                                  format: uint64
                                  minimum: 1.0
                                  nullable: true
                                  type: integer
                                name:
                                  description: The name that workers see, unique among the workflow's `steps` and `onFailure`.
                                  maxLength: 63
                                  type: string
                                parallel:
                                  description: "Refused: parallel steps do not nest. Start a child workflow instead."
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  type: array
                                rate:
                                  description: How fast this worker's step may be delivered.
                                  nullable: true
                                  properties:
                                    limit:
                                      description: How many deliveries. At least 1.
                                      format: uint64
                                      minimum: 1.0
                                      type: integer
                                    per:
                                      description: In how long. At least 1ms.
                                      maxLength: 24
                                      type: string
                                  required:
                                  - limit
                                  - per
                                  type: object
                                timeout:
                                  description: >-
                                    Replaces the workflow's `timeout` for this worker's step. A wait is bounded by
                                    `waitFor.timeout` instead.
                                  maxLength: 24
                                  nullable: true
                                  type: string
                                waitFor:
                                  description: >-
                                    Makes this a step that waits for a published notification. One that comes early
                                    is kept.
                                  nullable: true
                                  properties:
                                    correlateBy:
                                      description: "A property that the notification must share with the instance's trigger. Unset: any match will do."
                                      maxLength: 256
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    filter:
                                      additionalProperties:
                                        type: string
                                      description: The properties that the notification must have. Never empty.
                                      maxProperties: 64
                                      type: object
                                    onTimeout:
                                      description: >-
                                        At the timeout, `Fail` exhausts the instance, and is the default. `Continue`
                                        goes on, with the property `STEP.timedOut` set to `true`.
                                      enum:
                                      - Fail
                                      - Continue
                                      - null
                                      nullable: true
                                      type: string
                                    timeout:
                                      description: "How long to wait at the step. Unset: for ever."
                                      maxLength: 24
                                      nullable: true
                                      type: string
                                    when:
                                      description: The notification must also meet all of these conditions.
                                      items:
                                        description: A test of one property, as in Kubernetes' match expressions.
                                        properties:
                                          key:
                                            description: The property's name.
                                            maxLength: 256
                                            minLength: 1
                                            type: string
                                          operator:
                                            description: "`Gt` and `Lt` compare decimal numbers exactly."
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            - Gt
                                            - Lt
                                            type: string
                                          values:
                                            description: >-
                                              One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                              Put numbers in quotes.
                                            items:
                                              type: string
                                            maxItems: 64
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      maxItems: 16
                                      type: array
                                  required:
                                  - filter
                                  type: object
                                when:
                                  description: >-
                                    The step is passed over unless the instance's properties meet all of these
                                    conditions. If `Gt` or `Lt` decides and the property is missing or not a number, the
                                    instance blocks.
                                  items:
                                    description: A test of one property, as in Kubernetes' match expressions.
                                    properties:
                                      key:
                                        description: The property's name.
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: "`Gt` and `Lt` compare decimal numbers exactly."
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        description: >-
                                          One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                          Put numbers in quotes.
                                        items:
                                          type: string
                                        maxItems: 64
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  maxItems: 16
                                  type: array
                              required:
                              - name
                              type: object
                            maxItems: 16
                            minItems: 1
                            nullable: true
                            type: array
                          pivot:
                            description: "Once this worker's step has completed, nothing is undone: a failure blocks the instance, and a cancel is refused."
                            nullable: true
                            type: boolean
                          rate:
                            description: How fast this worker's step may be delivered.
                            nullable: true
                            properties:
                              limit:
                                description: How many deliveries. At least 1.
                                format: uint64
                                minimum: 1.0
                                type: integer
                              per:
                                description: In how long. At least 1ms.
                                maxLength: 24
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                            required:
                            - limit
                            - per
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .per
                              message: per must be at least 1ms
                              rule: "!has(self.per) || !self.per.matches('^[0-9.].*[smh]$|^0$') || duration(self.per) >= duration('1ms')"
                          timeout:
                            description: >-
                              Replaces the workflow's `timeout` for this worker's step. A wait is bounded by
                              `waitFor.timeout` instead.
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                87600h; there is no unit for days
                              rule: >-
                                self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                duration('87600h')
                          waitFor:
                            description: >-
                              Makes this a step that waits for a published notification. One that comes early
                              is kept.
                            nullable: true
                            properties:
                              correlateBy:
                                description: "A property that the notification must share with the instance's trigger. Unset: any match will do."
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              filter:
                                additionalProperties:
                                  type: string
                                description: The properties that the notification must have. Never empty.
                                maxProperties: 64
                                type: object
                                x-kubernetes-validations:
                                - message: "a filter must not be empty: name at least one property, or leave the filter out"
                                  rule: self.size() > 0
                              onTimeout:
                                description: >-
                                  At the timeout, `Fail` exhausts the instance, and is the default. `Continue`
                                  goes on, with the property `STEP.timedOut` set to `true`.
                                enum:
                                - Fail
                                - Continue
                                - null
                                nullable: true
                                type: string
                              timeout:
                                description: "How long to wait at the step. Unset: for ever."
                                maxLength: 24
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                                    87600h; there is no unit for days
                                  rule: >-
                                    self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                                    duration('87600h')
                              when:
                                description: The notification must also meet all of these conditions.
                                items:
                                  description: A test of one property, as in Kubernetes' match expressions.
                                  properties:
                                    key:
                                      description: The property's name.
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    operator:
                                      description: "`Gt` and `Lt` compare decimal numbers exactly."
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                      - Gt
                                      - Lt
                                      type: string
                                    values:
                                      description: >-
                                        One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                        Put numbers in quotes.
                                      items:
                                        type: string
                                      maxItems: 64
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                maxItems: 16
                                type: array
                            required:
                            - filter
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .timeout
                              message: "timeout must be above zero: leave it out to wait for ever"
                              rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) > duration('0s')"
                          when:
                            description: >-
                              The step is passed over unless the instance's properties meet all of these
                              conditions. If `Gt` or `Lt` decides and the property is missing or not a number, the
                              instance blocks.
                            items:
                              description: A test of one property, as in Kubernetes' match expressions.
                              properties:
                                key:
                                  description: The property's name.
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                operator:
                                  description: "`Gt` and `Lt` compare decimal numbers exactly."
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - Gt
                                  - Lt
                                  type: string
                                values:
                                  description: >-
                                    One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                                    Put numbers in quotes.
                                  items:
                                    type: string
                                  maxItems: 64
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 16
                            type: array
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: "a step is of one kind: a delay, a waitFor, a parallel, or a worker's step, which alone takes maxAttempts, lockDuration, backoff, timeout, maxLocked, rate, compensate and pivot; the timeout of a wait goes inside waitFor"
                          rule: "(has(self.delay) ? 1 : 0) + (has(self.waitFor) ? 1 : 0) + (has(self.parallel) ? 1 : 0) + (has(self.maxAttempts) || has(self.lockDuration) || has(self.backoff) || has(self.timeout) || has(self.maxLocked) || has(self.rate) || has(self.compensate) || has(self.pivot) ? 1 : 0) <= 1"
                        - fieldPath: .lockDuration
                          message: lockDuration must be from 1s to 12h
                          rule: "!has(self.lockDuration) || !self.lockDuration.matches('^[0-9.].*[smh]$|^0$') || duration(self.lockDuration) >= duration('1s') && duration(self.lockDuration) <= duration('12h')"
                        - fieldPath: .timeout
                          message: "timeout must be at least 1s: leave it out to let an attempt take for ever"
                          rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) >= duration('1s')"
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-validations:
                      - message: "duplicate name: each step of a workflow, be it parallel, compensate or onFailure, needs a name of its own"
                        rule: "(self.map(s, s.name)).transformMapEntry(i, name, {name: i}).size() >= 0"
                    timeout:
                      description: "How long one attempt may take, however often its lock is renewed. The attempt then fails. At least 1s. Unset: for ever."
                      maxLength: 24
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    ttl:
                      description: "A message this old is dead-lettered, unless it is locked, blocked or a started instance. Under `Block`, one that has failed is blocked instead. Unset: never."
                      maxLength: 24
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration such as 500ms, 30s or 1h30m, not negative and at most
                          87600h; there is no unit for days
                        rule: >-
                          self.matches('^(0|([0-9.]+([nuµμm]?s|m|h))+)$') && duration(self) <=
                          duration('87600h')
                    when:
                      description: "With `filter`: a notification must also meet all of these conditions."
                      items:
                        description: A test of one property, as in Kubernetes' match expressions.
                        properties:
                          key:
                            description: The property's name.
                            maxLength: 256
                            minLength: 1
                            type: string
                          operator:
                            description: "`Gt` and `Lt` compare decimal numbers exactly."
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            description: >-
                              One or more for `In` and `NotIn`, one for `Gt` and `Lt`, and otherwise none.
                              Put numbers in quotes.
                            items:
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: "order cannot change, because the messages already held depend on it: declare a new name and drain this one"
                    rule: "(has(self.order) ? self.order : has(self.orderBy) ? 'PerKey' : 'Strict') == (has(oldSelf.order) ? oldSelf.order : has(oldSelf.orderBy) ? 'PerKey' : 'Strict')"
                  - message: "orderBy needs order PerKey: set that, or leave order out"
                    rule: "!has(self.orderBy) || !has(self.order) || self.order == 'PerKey'"
                  - fieldPath: .lockDuration
                    message: lockDuration must be from 1s to 12h
                    rule: "!has(self.lockDuration) || !self.lockDuration.matches('^[0-9.].*[smh]$|^0$') || duration(self.lockDuration) >= duration('1s') && duration(self.lockDuration) <= duration('12h')"
                  - fieldPath: .timeout
                    message: "timeout must be at least 1s: leave it out to let an attempt take for ever"
                    rule: "!has(self.timeout) || !self.timeout.matches('^[0-9.].*[smh]$|^0$') || duration(self.timeout) >= duration('1s')"
                  - fieldPath: .ttl
                    message: "ttl must be above zero: leave it out to keep messages for ever"
                    rule: "!has(self.ttl) || !self.ttl.matches('^[0-9.].*[smh]$|^0$') || duration(self.ttl) > duration('0s')"
                  - message: "duplicate name: each step of a workflow, be it parallel, compensate or onFailure, needs a name of its own"
                    rule: "!has(self.onFailure) || (self.steps.map(s, s.name) + self.onFailure.map(s, s.name)).transformMapEntry(i, name, {name: i}).size() >= 0"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: "duplicate name: each queue and workflow needs a name of its own"
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
            type: object
            x-kubernetes-validations:
            - message: a schedule's queue must be one of spec.queues and spec.workflows
              rule: "!has(self.schedules) || self.schedules.all(s, has(self.queues) && self.queues.exists(q, q.name == s.queue) || has(self.workflows) && self.workflows.exists(q, q.name == s.queue))"
            - message: "duplicate name: each queue and workflow needs a name of its own"
              rule: "!has(self.queues) || !has(self.workflows) || self.queues.all(a, self.workflows.all(b, a.name != b.name))"
            - message: "a queue cannot become a workflow, nor a workflow a queue: declare a new name and drain the old one"
              rule: "!has(oldSelf.queues) || !has(self.workflows) || oldSelf.queues.all(a, self.workflows.all(b, a.name != b.name))"
            - message: "a queue cannot become a workflow, nor a workflow a queue: declare a new name and drain the old one"
              rule: "!has(oldSelf.workflows) || !has(self.queues) || oldSelf.workflows.all(a, self.queues.all(b, a.name != b.name))"
            - message: "restoreFrom cannot be added to an existing QueueSet: create a new one from the backup"
              rule: "!has(self.restoreFrom) || has(oldSelf.restoreFrom)"
          status:
            default:
              observedGeneration: -1
            description: What the operator last saw.
            properties:
              clusterId:
                description: Names the data. The volumes' claims bear it too.
                nullable: true
                type: string
              conditions:
                description: "`Ready`: sends work, on the queues of this generation. `Progressing`: the operator is changing something. `Degraded`: something is wrong. `Spread`: no node has most of the replicas. `BackedUp`: the last backup that was due has succeeded. `RestoreSkipped`: the claims held data, so `restoreFrom` was not read. `Reconciling` and `Stalled` are for Flux and Helm."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              incarnation:
                description: 1 at first. Each restore or recovery raises it.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              lastBackupTime:
                description: When a backup of `spec.backup` last succeeded.
                format: date-time
                nullable: true
                type: string
              leader:
                description: The pod that leads. Unset while there is no quorum.
                nullable: true
                type: string
              members:
                description: The members of the Raft group.
                items:
                  properties:
                    id:
                      description: Belongs to the data on its volume, and is never reused.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    name:
                      description: Its pod.
                      type: string
                    ready:
                      description: It is up and has caught up.
                      type: boolean
                    role:
                      description: A `Learner` copies the data and does not vote.
                      enum:
                      - Leader
                      - Follower
                      - Learner
                      type: string
                  required:
                  - id
                  - name
                  - ready
                  - role
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              paused:
                description: >-
                  True while nothing is delivered, as after a restore or a recovery. Sends still
                  work.
                nullable: true
                type: boolean
              readyReplicas:
                description: How many voting members are up and have caught up.
                format: int32
                nullable: true
                type: integer
            type: object
        title: QueueSet
        type: object
        x-kubernetes-validations:
        - message: >-
            a QueueSet's name must be at most 52 lower-case letters, digits and dashes,
            start with a letter and not end with a dash
          rule: >-
            self.metadata.name.size() <= 52 &&
            self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
