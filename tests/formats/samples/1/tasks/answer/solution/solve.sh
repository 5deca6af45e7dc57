#!/bin/sh
echo 42 >/answer  # As the task asks.
