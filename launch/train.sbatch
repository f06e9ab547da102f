#!/usr/bin/env bash
# Runs `shardsage train` on a Slurm allocation, and requeues the job at each time limit until training ends:
#
#   sbatch --nodes 2 --exclusive --time 4:00:00 launch/train.sbatch STORE --out RUN [options]
#
# Each task is a rank. Before the time limit the job saves a checkpoint and requeues itself to resume.
# Set SHARDSAGE to the program's path if it is not on the PATH.
#
#SBATCH --job-name=shardsage
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A requeued job repeats its arguments, and shardsage resumes the run that has this launch id, even with
# --overwrite. Job ids recur and Slurm resets the submit time on a requeue, so the id includes the time of the
# first start, which is kept in the job's comment.
comment=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %k)
comment=${comment#"(null)"}
if ((${SLURM_RESTART_COUNT:-0} == 0)); then
  tagged_comment="${comment:+$comment }shardsage-launch=$(date +%s%N)"
  if scontrol update JobId="$SLURM_JOB_ID" Comment="$tagged_comment"; then comment=$tagged_comment; fi
fi
first_start=
if [[ $comment =~ .*shardsage-launch=([0-9]+) ]]; then first_start=${BASH_REMATCH[1]}; fi
launch_id=slurm:${SLURM_CLUSTER_NAME:-}:$SLURM_JOB_ID:$first_start

rank_count=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * ${SLURM_NTASKS_PER_NODE:-1}))}
SHARDSAGE_LAUNCH_ID=$launch_id "${SHARDSAGE:-shardsage}" train "$@" --ranks "$rank_count" &
trainer=$!

# A trapped signal interrupts `wait`, so repeat it until the trainer has exited.
warned=
trap 'warned=yes; kill -USR1 $trainer' USR1
trap 'kill -TERM $trainer' TERM
until wait $trainer || ! kill -0 $trainer 2>/dev/null; do :; done
status=0
wait $trainer || status=$?

stopped_with_checkpoint=75
if [[ $warned ]] && ((status == stopped_with_checkpoint)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
