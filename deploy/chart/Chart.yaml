apiVersion: v2
name: temper
description: Takes bare-metal servers from powered off to running, with Kubernetes, Temporal and Redfish
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"  # the CRDs check addresses with isIP
