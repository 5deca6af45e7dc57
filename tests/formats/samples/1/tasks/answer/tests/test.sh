#!/bin/sh
grep -qx 42 /answer
echo $(($? == 0)) >/logs/verifier/reward.txt
