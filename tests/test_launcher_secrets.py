"""Secrets in a command line reach the program, and nothing that whyoom writes."""

import json
import shlex

import pytest

from harness import record, report_on
from whyoom.secrets import mask_command

SECRET = "Zq7" * 12


@pytest.mark.parametrize(
    "line",
    [
        "train.py --api-key @ --lr 3 --token=@ -password @ --hubToken @",
        "train.py hf_token=@ wandb.key=@ +logger.comet.api_key=@ --set db.passwd=@",
        "env HF_TOKEN=@ AWS_SECRET_ACCESS_KEY=@ PGPASSWORD=@ python train.py",
        "train.py --data s3://me:@\\@bucket/a --repo=https://@\\@example.org/a.git",
        "train.py 'https://example.org/a?rev=2&X-Amz-Signature=@&token=@&part=3'",
        """sh -c 'TOKEN=@ python train.py --password "@" --api-key @; echo done'""",
        """train.py --hub '{"token": "@", "name": "a"}' --header 'Authorization: Bearer @'""",
    ],
)
def test_secrets_are_masked_and_nothing_else(line):
    def filled(value):
        return shlex.split(line.replace("\\@", "\0").replace("@", value).replace("\0", "@"))

    assert mask_command(filled(SECRET)) == filled("***")
    assert mask_command(filled("***")) == filled("***")


def test_a_secret_is_masked_whole_and_known_by_its_shape():
    command = ["--password=a b;c", "--secret", "a b", f"hf_{SECRET}", f"--with=sk-{SECRET}"]
    assert mask_command(command) == ["--password=***", "--secret", "***", "***", "--with=***"]


def test_a_models_own_tokens_and_keys_are_kept():
    command = shlex.split(
        "train.py --tokenizer gpt2 --max-tokens 512 --key-dim 64 --eos-token '</s>' pad_token=x "
        "--text-key body --use-auth-token --lr 1 --use_auth_token True --token-file a.txt "
        "--monkey 3 --bypass 1 hf_datasets_cache_folder_for_this_run ssh://git@example.org/a "
        "sk-learn-baseline-for-comparison -c 'python a.py --token $HF_TOKEN'"
    )
    assert mask_command(command) == command


def test_only_the_program_gets_a_secret(tmp_path):
    program = ("train.py", "--api-key", SECRET)
    flags = ("--html", "page.html", "--trace", "trace.json")
    run = record(tmp_path, "import sys; print(sys.argv[2])", *flags, program=program)
    assert (run.out, run.report["command"][-1]) == (f"{SECRET}\n", "***")
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == 5 and SECRET not in "".join([run.err, *written])

    (launch,) = tmp_path.glob("run/*.launch")
    launch.write_text(json.dumps(json.loads(launch.read_text()) | {"command": program}))
    assert report_on(tmp_path)["command"] == ["train.py", "--api-key", "***"]
