#!/bin/bash
# A check that is a Slurm job: { name: nccl, sbatch: ./nccl.sbatch }. It has not run on a GPU.
# mnme chooses the nodes and the time limit. The trays of a domain pass if this exits with 0.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --output=/tmp/mnme-nccl-%j.out
set -euo pipefail

# In GB/s. Take it from a few runs on domains that are known to be well.
least=${NCCL_LEAST_BUS_BANDWIDTH:-700}

output=$(srun --mpi=pmix all_reduce_perf --minbytes 8G --maxbytes 8G --ngpus 1 --iters 50)
echo "$output"
# A run that prints no figure has proved nothing.
awk -v least="$least" '/Avg bus bandwidth/ { found = $NF } END { exit !(found + 0 >= least) }' <<<"$output"
