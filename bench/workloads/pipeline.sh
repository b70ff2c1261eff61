#!/bin/bash
# Starts 2,500 short processes, five at a time.
for round in {1..500}; do
    seq "$round" 3000 | sed 's/[0-4]/x/g' | sort | uniq -c | wc -l
done >/dev/null
