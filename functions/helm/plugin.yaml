apiVersion: v1
type: postrenderer/v1
name: krm-splice
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: krm-splice
    args: [--cleanup, --helm]
