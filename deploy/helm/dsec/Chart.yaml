apiVersion: v2
name: dsec
description: Sandboxes for training and evaluating AI agents
type: application
version: 0.1.0
