#!/usr/bin/env bash
# Installs this clone's HEAD on every host of a TPU slice, and starts or resumes one run there in the background:
#
#     experiments/launch/tpu_pod.sh TPU_NAME ZONE gs://BUCKET/RUN cifar10 --batch_size 1024
#
# Further arguments are those of `mixmatch train`. After a preemption, make the slice again and repeat the command.
set -euo pipefail

if (($# < 3)) || [[ $3 != gs://* ]]; then
    echo "usage: $0 TPU_NAME ZONE gs://BUCKET/RUN [ARGUMENT ...]  (a slice's own disks are lost with it)" >&2
    exit 2
fi
name=$1 zone=$2 workdir=$3
shift 3

on_every_host() {
    gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
git -C "$(dirname "$0")/../.." archive --prefix=mixmatch/ --output="$scratch/mixmatch.tar" HEAD
gcloud compute tpus tpu-vm scp "$scratch/mixmatch.tar" "$name:mixmatch.tar" --zone="$zone" --worker=all

# uv brings a recent Python, whichever the TPU's image has. The lock is held for as long as a run lives.
on_every_host "set -e
flock --nonblock mixmatch.lock true || { echo 'A run is still going on this host.' >&2; exit 1; }
rm -rf mixmatch && tar -xf mixmatch.tar
python3 -m pip install --quiet --target mixmatch/.uv uv
mixmatch/.uv/bin/uv venv --quiet --python 3.12 mixmatch/.venv
mixmatch/.uv/bin/uv pip install --quiet --python mixmatch/.venv './mixmatch[tpu,download,pretrained]'"

train=$(printf '%q ' mixmatch/.venv/bin/mixmatch train "$@" --workdir "$workdir")
on_every_host "nohup flock --nonblock mixmatch.lock $train >> mixmatch.log 2>&1 < /dev/null &"
echo "Started. Each host writes to mixmatch.log in its home folder, and the run goes to $workdir."
