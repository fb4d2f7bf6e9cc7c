# A job on a cluster of its own, and an MLflow server that outlives it, for KubeRay 1.6 or newer.
# Set the image and the storage class, then:
#   kubectl create secret generic vestige --from-literal=hub-token=...     # for gated models
#   kubectl apply -f cluster/kuberay.yaml
#   kubectl port-forward service/mlflow 5000
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vestige
spec:
  entrypoint: vestige run tofu
  shutdownAfterJobFinishes: true
  # A retried job resumes from the store.
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: "2.61.0"
    # The operator makes a token, and gives it to every Ray container.
    authOptions: {mode: token}
    headGroupSpec:
      # The head runs the driver alone. On a GPU node, Ray would count the host's GPUs, which other pods hold.
      rayStartParams: {num-cpus: "0", num-gpus: "0"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          volumes: &volumes
            - {name: shared, persistentVolumeClaim: {claimName: vestige-shared}}
          containers:
            - name: ray-head
              image: &image vestige:latest
              env:
                # The image asks for every GPU of its node, and only a limit of GPUs would override that.
                - {name: NVIDIA_VISIBLE_DEVICES, value: void}
                - &token {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: vestige, key: hub-token, optional: true}}}
                - &hub {name: HF_HOME, value: /shared/huggingface}
                - &store {name: VESTIGE_STORE, value: /shared/vestige}
                - &tracking {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
              resources:
                limits: {cpu: "4", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            volumes: *volumes
            containers:
              - name: ray-worker
                image: *image
                env: [*token, *hub, *store, *tracking]
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "32", memory: 384Gi, nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vestige-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Ti}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      securityContext: {fsGroup: 1000}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: mlflow}}
      containers:
        - name: mlflow
          image: vestige:latest
          command:
            - mlflow
            - server
            - --host=0.0.0.0
            # Kubernetes sets MLFLOW_PORT to a URL, after the name of the Service.
            - --port=5000
            - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
            - --backend-store-uri=sqlite:////data/mlflow.db
            - --artifacts-destination=/data/artifacts
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          volumeMounts:
            - {name: data, mountPath: /data}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
    - port: 5000
