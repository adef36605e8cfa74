# Replace the image, the region, the table, the bucket and the three roles. See docs/server.md.
# The monitor has a CronJob of its own, so that it runs when a poll fails, hangs or cannot start.

apiVersion: v1
kind: ConfigMap
metadata:
  name: tidemark-environment
data:
  AWS_REGION: us-east-1
  TIDEMARK_CONFIG: /etc/tidemark/tidemark.yaml
  # A pod keeps nothing. These take the place of the config's `state` and `quarantine`.
  TIDEMARK_STATE: dynamodb://tidemark
  TIDEMARK_QUARANTINE: s3://example-bucket/quarantine
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidemark-poll
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/tidemark-poll
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tidemark-poll
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  jobTemplate:
    spec:
      # The next tick is the retry.
      backoffLimit: 0
      # Sources are polled in turn, and each has the whole --budget. This is enough for four.
      activeDeadlineSeconds: 1800
      template:
        metadata:
          labels:
            app.kubernetes.io/name: tidemark
            app.kubernetes.io/component: poll
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          serviceAccountName: tidemark-poll
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tidemark
              image: registry.example.com/tidemark:VERSION
              args: [run, --budget, 7m]
              envFrom:
                - configMapRef: {name: tidemark-environment}
                - secretRef: {name: tidemark-loki, optional: true}
                - secretRef: {name: tidemark-sources, optional: true}
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/tidemark, readOnly: true}
          volumes:
            - name: config
              configMap: {name: tidemark-config}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidemark-monitor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/tidemark-monitor
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tidemark-monitor
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  jobTemplate:
    spec:
      # The next tick is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 240
      template:
        metadata:
          labels:
            app.kubernetes.io/name: tidemark
            app.kubernetes.io/component: monitor
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          serviceAccountName: tidemark-monitor
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tidemark
              image: registry.example.com/tidemark:VERSION
              args: [monitor]
              envFrom:
                - configMapRef: {name: tidemark-environment}
                - secretRef: {name: tidemark-loki, optional: true}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {memory: 128Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/tidemark, readOnly: true}
          volumes:
            - name: config
              configMap: {name: tidemark-config}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidemark-audit
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/tidemark-audit
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tidemark-audit
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 43200
  jobTemplate:
    spec:
      # The next tick is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels:
            app.kubernetes.io/name: tidemark
            app.kubernetes.io/component: audit
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          serviceAccountName: tidemark-audit
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tidemark
              image: registry.example.com/tidemark:VERSION
              # Each hour is looked at on two days, so the second look confirms a repair and clears the flag.
              args: [audit, --from, 55h, --to, 6h, --repair]
              env:
                - {name: TMPDIR, value: /tmp}
              envFrom:
                - configMapRef: {name: tidemark-environment}
                - secretRef: {name: tidemark-loki, optional: true}
                - secretRef: {name: tidemark-sources, optional: true}
                - secretRef: {name: tidemark-loki-read, optional: true}
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/tidemark, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: config
              configMap: {name: tidemark-config}
            - name: tmp
              emptyDir: {sizeLimit: 1Gi}
