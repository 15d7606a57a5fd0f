"""What a capture and its later replay have in common: the wallets, and the operator's commands.

The wallets' keys are public, so that a later run can remake their chain.
"""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from eth_account import Account
from eth_utils import keccak

JOB_PATH = "/jobs/1"


def key_of(name):
    return keccak(text=f"upgrade fixture: {name}")


def address_of(name):
    return Account.from_key(key_of(name)).address


def wallet_parameters(emulator):
    key = key_of("wallet")
    secret = emulator.client("secretsmanager").create_secret(Name="wallet", SecretString=key.hex())
    return {"WalletSecretArn": secret["ARN"], "WalletAddress": address_of("wallet")}


def operate(rig, *arguments):
    """What the real command prints."""
    stack = {"PIPELINE_STACK": rig.sandbox.stack.name}
    done = subprocess.run(
        [Path(sys.executable).with_name("pipeline"), *arguments],
        env={**os.environ, **rig.sandbox.emulator.environment, **stack},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def reports(rig):
    return {
        "tasks": json.loads(operate(rig, "tasks", "--json")),
        "by agent": json.loads(operate(rig, "ledger", "--by", "agent", "--json")),
        "by workflow": json.loads(operate(rig, "ledger", "--by", "workflow", "--json")),
        "movements": list(csv.DictReader(operate(rig, "ledger", "--csv", "-").splitlines())),
    }
