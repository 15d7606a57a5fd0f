import pytest

from pipeline_core.language.registry import RegistryError, build_registry, offered, read_file

NEW = {"url": "https://new.example/", "max_price": 1, "pay_to": "0x" + "11" * 20}


def test_a_file_extends_overrides_and_disables_the_built_in_agents():
    patch = {"new": NEW, "forge": {"url": "https://mine.example/"}, "shield": {"enabled": False}}
    agents = offered(build_registry(patch), "eip155:8453")

    assert list(agents) == ["forge", "new", "refine", "trace"]
    assert (agents["forge"].url, agents["forge"].max_price) == ("https://mine.example/", 20000)


def test_testnet_offers_only_the_operators_agents():
    assert list(offered(build_registry({"new": NEW}), "eip155:84532")) == ["new"]


@pytest.mark.parametrize(
    ("patch", "field"),
    [
        ({"new": {**NEW, "pay_to": None}}, "new.pay_to"),
        ({"new": {**NEW, "max_price": 0.01}}, "new.max_price"),
        ({"new": {**NEW, "url": "ftp://x/"}}, "new.url"),
        ({"new": {**NEW, "url": "https://x:port/"}}, "new.url"),
        ({"new": {**NEW, "prce": 1}}, "new.prce"),
        ({"New Agent": NEW}, "New Agent"),
        (
            {"trace": {"inputs": {"log": {"sources": [{"pointer": "log"}]}}}},
            "trace.inputs.log.sources.0",
        ),
        ({"trace": {"inputs": {"log": {"sources": [{}]}}}}, "trace.inputs.log.sources.0"),
        (
            {"new": {**NEW, "inputs": {"a": {"sources": [{"value": 1, "after": "sheild"}]}}}},
            "a.sources.0",
        ),
        (
            {"new": {**NEW, "inputs": {"a": {"sources": [{"pointer": "/agents/x/output"}]}}}},
            "no agent x",
        ),
        ({"new": {**NEW, "inputs": {"a": {"minimum": 9, "maximum": 1}}}}, "new.inputs.a"),
        (
            {"new": {**NEW, "url": "https://x/?a=1", "protocol": "query", "inputs": {"a": {}}}},
            "url fixes",
        ),
        ({"forge": {"gates": {"tarce": {"flag": "/ok"}}}}, "forge.gates.tarce"),
    ],
)
def test_a_bad_entry_is_refused_naming_the_field(patch, field):
    with pytest.raises(RegistryError, match=field):
        build_registry(patch)


def test_a_file_saved_on_windows_is_read(tmp_path):
    (file := tmp_path / "agents.json").write_text('{\r\n"a": {}}', encoding="utf-8-sig")
    assert read_file(file) == {"a": {}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b'{"a": {}, "a": {}}', '"a" is given twice'), ("{}".encode("utf-16"), "utf-8")],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, content, cause):
    (file := tmp_path / "agents.json").write_bytes(content)
    with pytest.raises(RegistryError, match=cause):
        read_file(file)
