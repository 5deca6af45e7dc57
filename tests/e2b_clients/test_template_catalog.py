"""Tags, listings and stored records of templates, and whose they are."""

import secrets

import pytest

import dsec
import e2b
from e2b import Template

from .clients import e2b_key, output, pointed_at, request
from .templates import api, build, drain, on_base, write

pytestmark = pytest.mark.newest


def test_named_bases_are_the_projects_images(name):
    kinds = ("debian", "ubuntu", "fedora", "alpine", "python", "node")
    for kind, image in {**{k: k for k in kinds}, "arch": "archlinux", "bun": "oven/bun"}.items():
        build(on_base(), f"{image}:{name}")
        assert f"FROM {image}:{name}" in build(
            getattr(Template(), f"from_{kind}_image")(name), name
        )


def test_tags_and_listings(name, spawn, client):
    assert not Template.exists(name)
    old = Template.build(on_base().set_envs({"V": "1"}), f"{name}:v1", tags=["default"])
    new = Template.build(on_base().set_envs({"V": "2"}), name, tags=["v2"], memory_mb=256)
    assert (old.tags, new.tags) == (["v1", "default"], ["v2"])
    assert Template.exists(name)
    assert Template.alias_exists(f"{name}:v2")
    assert not Template.exists(f"{name}:v3")
    assert Template.get_info(name).default_build.build_id == old.build_id

    assert Template.assign_tags(f"{name}:v2", ["default", "stable"]).build_id == new.build_id
    assert [output(spawn(name + tag), "echo $V") for tag in ("", ":v1", ":stable")] == list("212")
    assert client.images.inspect(f"{name}:latest")
    Template.remove_tags(name, "v2")
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(name)}
    assert tags == {"v1": old.build_id, "default": new.build_id, "stable": new.build_id}
    builds = drain(Template.list_builds(name, limit=1))
    assert [each.build_id for each in builds] == [new.build_id, old.build_id]
    assert [each.tags for each in drain(Template.list_builds(name, tags=["v1"]))] == [["v1"]]
    assert drain(Template.list_builds(name, statuses=["error"])) == []
    listed = {each.template_id: each for each in drain(Template.list(limit=1))}
    assert (listed[name].memory_mb, listed[name].build_count) == (256, 2)
    assert "base" in listed

    assert Template.delete(name)
    assert not Template.delete(name)
    with pytest.raises(e2b.TemplateNotFoundException):
        Template.get_info(name)
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect(f"{name}:v1")


def test_a_builds_id_stands_for_a_tag(name, spawn):
    def version(info):
        return output(spawn(f"{name}:{info.build_id}"), "echo $V")

    old = Template.build(on_base().set_envs({"V": "1"}), f"{name}:v")
    assert [version(old), version(old)] == ["1", "1"]
    new = Template.build(on_base().set_envs({"V": "2"}), f"{name}:v")
    assert [version(old), version(new)] == ["1", "2"]
    assert Template.assign_tags(f"{name}:{old.build_id}", "back").build_id == old.build_id
    running = Template.build_in_background(on_base().run_cmd("sleep 600"), name)
    with pytest.raises(e2b.SandboxException, match="does not exist"):
        version(running)
    Template.delete(name)
    with pytest.raises(e2b.SandboxException, match="does not exist"):
        version(old)


def test_other_projects_and_viewers(server, client, name):
    def key(project, role):
        return client.keys.create(secrets.token_hex(4), project=project, role=role).key

    info = Template.build(on_base(), name)
    api(server, "POST", "/v3/templates", {"name": name})
    with pointed_at(server, key(client.projects.create(f"t{secrets.token_hex(6)}").name, "user")):
        assert not Template.exists(name)
        assert not Template.delete(name)
        assert Template.get_build_status(info).status == "error"
        assert drain(Template.list()) == []
    viewer = key("default", "viewer")
    offer = request(server, "GET", f"/templates/{name}/files/a", {"X-API-Key": e2b_key(viewer)})
    assert offer[0] == 403
    with pointed_at(server, viewer), pytest.raises(e2b.TemplateException, match="403"):
        Template.delete(name)
    assert Template.delete(name)


def test_a_record_of_a_later_version_is_refused(name, client, tmp_path, spawn):
    write(tmp_path, {"Dockerfile": """FROM base\nENV DSEC_E2B_TEMPLATE='{"version":2}'"""})
    client.images.build(tmp_path, name)
    with pytest.raises(e2b.SandboxException, match="only version 1"):
        spawn(name)
    assert Template.delete(name)
