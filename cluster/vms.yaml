# Virtual machines on AWS, through Ray's cluster launcher. Set the image and the bucket, and give the head's role and
# the workers' instance profile access to the bucket. Then, from the top of a checkout:
#   ray get-auth-token --generate
#   RAY_AUTH_MODE=token ray up cluster/vms.yaml
#   ray exec cluster/vms.yaml "HF_TOKEN=$HF_TOKEN vestige run tofu resources.gpus=8"    # the job passes the token on
#   ray attach cluster/vms.yaml --port-forward 5000      # MLflow
cluster_name: vestige
max_workers: 2
idle_timeout_minutes: 10
provider: {type: aws, region: us-west-2}
auth: {ssh_user: ubuntu}
docker:
  image: vestige:latest
  container_name: vestige
  run_options:
    - --env=VESTIGE_STORE=s3://your-bucket/vestige
    - --env=AWS_REGION=us-west-2
    - --env=RAY_ADDRESS=auto
    - --env=MLFLOW_TRACKING_URI=http://127.0.0.1:5000
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's newest Ubuntu with Docker and NVIDIA's driver. Ray's own default is too old for CUDA 13.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 500}}]
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 192, GPU: 8}
    node_config:
      InstanceType: p5.48xlarge
      ImageId: *image
      IamInstanceProfile: {Name: vestige-worker}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 1000}}]
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/mlflow.sh: cluster/mlflow.sh
setup_commands: []
head_setup_commands: [pip install --user boto3]
# The launcher owns these containers, so each `ray stop` ends only this cluster's Ray.
head_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
  - nohup bash ~/mlflow.sh ~/mlflow >~/mlflow.log 2>&1 &
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
