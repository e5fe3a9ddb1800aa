"""What programs and operators depend on: the protos, the flags and the metrics, one fact a line.

baseline.txt holds the facts that have been promised. Run this file to add today's to it:

    build/venv/bin/python tests/contract/surface.py

That never removes a line. To break a promise on purpose, delete its line by hand.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from prometheus_client.parser import text_string_to_metric_families

PROTO = Path(__file__).parents[2] / "proto"
BASELINE = Path(__file__).with_name("baseline.txt")
# Some metrics exist only for a model.
SERVER_FLAGS = ["--models", Path(__file__).parents[1] / "fuzz/onnx"]
# Their values depend on the build, the machine and the models.
OPEN_LABELS = {"version", "device", "model"}


def type_facts(scope, messages, enums):
    for enum in enums:
        for value in enum.value:
            yield f"enum {scope}.{enum.name}.{value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}"
        for field in message.field:
            words = [field.type_name[1:] or FieldDescriptorProto.Type.Name(field.type)[5:].lower()]
            if field.label == field.LABEL_REPEATED:
                words.insert(0, "repeated")
            elif field.proto3_optional:
                words.insert(0, "optional")
            elif field.HasField("oneof_index"):
                words.insert(0, f"oneof {message.oneof_decl[field.oneof_index].name}")
            kind = " ".join(words)
            yield f"field {name}.{field.name} = {field.number}: {kind}, JSON {field.json_name}"
        yield from type_facts(name, message.nested_type, message.enum_type)


def proto_facts(folder):
    with tempfile.NamedTemporaryFile() as descriptors:
        command = ["protoc", "-I", folder, f"--descriptor_set_out={descriptors.name}"]
        subprocess.run([*command, *folder.rglob("*.proto")], check=True)
        files = FileDescriptorSet.FromString(descriptors.read()).file
    for file in files:
        yield f"file {file.name}: package {file.package}"
        for option, value in file.options.ListFields():
            yield f"file {file.name}: {option.name} {value}"
        yield from type_facts(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for rpc in service.method:
                takes = "stream " * rpc.client_streaming + rpc.input_type[1:]
                gives = "stream " * rpc.server_streaming + rpc.output_type[1:]
                yield f"rpc {file.package}.{service.name}/{rpc.name}: {takes} to {gives}"


def flag_facts(command, help_text):
    for names, value in re.findall(r"^  (-[-,\w]+)( [A-Z])?", help_text, re.MULTILINE):
        for name in names.split(","):
            yield f"flag {command} {name}" + " VALUE" * bool(value)
    for variable in re.findall(r"\(Env:(\w+)\)", help_text):
        yield f"variable {command} {variable}"


def command_facts(binaries, *command):
    """The flags of a program, and of each of its subcommands."""
    program, *arguments = command
    help_text = subprocess.check_output([binaries / program, *arguments, "--help"], text=True)
    yield f"command {' '.join(command)}"
    yield from flag_facts(" ".join(command), help_text)
    subcommands = help_text.partition("\nSubcommands:\n")[2].split("\n\n")[0]
    for subcommand in re.findall(r"^  (\S+)", subcommands, re.MULTILINE):
        yield from command_facts(binaries, *command, subcommand)


def metric_facts(exposition):
    for family in text_string_to_metric_families(exposition):
        name = family.name + "_total" * (family.type == "counter")
        yield f"metric {name}: {family.type}"
        for sample in family.samples:
            for label, value in sample.labels.items():
                yield f"label {name} {label}"
                if label not in OPEN_LABELS:
                    yield f"label {name} {label}={value}"


def scrape(server):
    with urlopen(server.metrics_url) as response:
        return response.read().decode()


def all_facts(binaries, server):
    return {
        *proto_facts(PROTO),
        *command_facts(binaries, "convserve-server"),
        *command_facts(binaries, "convserve"),
        *metric_facts(scrape(server)),
    }


def promised():
    return set(BASELINE.read_text().splitlines())


def extend_baseline():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from conftest import BIN, Server

    server = Server(*SERVER_FLAGS)
    try:
        added = all_facts(BIN, server) - promised()
    finally:
        server.stop()
    BASELINE.write_text("".join(f"{fact}\n" for fact in sorted(promised() | added)))
    print(f"Added {len(added)} lines to {BASELINE}")


if __name__ == "__main__":
    extend_baseline()
