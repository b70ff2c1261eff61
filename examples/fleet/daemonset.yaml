# An agent on every node of a Kubernetes cluster, which sends to the Collector of collector.yaml.
# Build its image from the Dockerfile here. It needs one secret:
#
#   kubectl create secret generic unspool-otlp --from-file=headers --from-file=ca.crt
#
# where the file `headers` has the line "Authorization: Bearer TOKEN".
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: unspool-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: unspool-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: unspool-agent
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example.com/unspool:latest
          args:
            - agent
            - --otlp=https://otel-collector:4318
            - --otlp-headers=/etc/unspool/headers
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # Or the host would be named after the pod.
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: host.name=$(NODE_NAME),k8s.node.name=$(NODE_NAME)
            - name: OTEL_EXPORTER_OTLP_CERTIFICATE
              value: /etc/unspool/ca.crt
            # For copies of binaries that lie on FUSE or a network, as /tmp is read-only.
            - name: TMPDIR
              value: /var/lib/unspool
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # The default profile forbids reading the memory of processes outside the container.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                - IPC_LOCK
                # The agent drops these once it has started.
                - SYS_ADMIN
                - SYS_RESOURCE
                - SETPCAP
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
            # Above --max-memory, whose default grows by 2M for each processor past 50.
            limits:
              memory: 512Mi
          volumeMounts:
            # The queue outlives the pod.
            - name: folder
              mountPath: /var/lib/unspool
            - name: otlp
              mountPath: /etc/unspool
              readOnly: true
      volumes:
        - name: folder
          hostPath:
            path: /var/lib/unspool
            type: DirectoryOrCreate
        - name: otlp
          secret:
            secretName: unspool-otlp
            defaultMode: 0400
