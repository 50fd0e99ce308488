# One rayjt command on a Ray cluster that KubeRay (1.6 or later) makes for it and then deletes:
#
#   kubectl apply -f cluster/rayjob.yaml
#
# Set the image (one with rayjt and its jobs extra), the claim that holds your files, and the entrypoint.
# This manifest was checked field by field against KubeRay's ray.io/v1 API types. It has not been run.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rayjt-quiet
data:
  # With this file in its home folder, Ray does not ask cloud metadata addresses who its host is.
  ray_bootstrap_config.yaml: "{}"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rayjt
spec:
  entrypoint: rayjt calibrate /data/pedigree.uai --memory 24GB -o /data/marginals.json
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: &image registry.example.com/rayjt:0.1.0
              env: &environment
                - { name: HOME, value: /home/rayjt }
                - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
                - { name: RAY_USAGE_STATS_REPORT_URL, value: "" } # Ray would report that reporting is off.
                - { name: OPENBLAS_NUM_THREADS, value: "1" }
              resources: &resources
                requests: { cpu: "8", memory: 32Gi }
                limits: { cpu: "8", memory: 32Gi }
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: home, mountPath: /home/rayjt }
                - name: quiet
                  mountPath: /home/rayjt/ray_bootstrap_config.yaml
                  subPath: ray_bootstrap_config.yaml
          volumes:
            - { name: data, persistentVolumeClaim: { claimName: rayjt-data } }
            - { name: home, emptyDir: {} }
            - { name: quiet, configMap: { name: rayjt-quiet } }
    workerGroupSpecs:
      - groupName: workers
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                env: *environment
                resources: *resources
                volumeMounts:
                  - { name: home, mountPath: /home/rayjt }
            volumes:
              - { name: home, emptyDir: {} }
