"""The versions in the conda recipe must match the program and environment.yml."""

import re

from conftest import ROOT, run

RECIPE = (ROOT / "packaging/recipe.yaml").read_text()


def test_recipe_version_matches_program():
    version = run("--version").stdout.split()[1]
    assert f"\n  version: {version}\n" in RECIPE


def test_recipe_dependencies_match_environment():
    environment = (ROOT / "environment.yml").read_text()
    libraries = environment.split("# Libraries")[1].split("#")[0]
    tested_versions, required_versions = (
        set(re.findall(r"- ([\w-]+)=([\d.]+)", text)) for text in (environment, libraries)
    )
    recipe_versions = set(re.findall(r"- ([\w-]+) ([\d.]+)\.\*", RECIPE))
    assert required_versions <= recipe_versions
    assert {name for name, _ in recipe_versions - tested_versions} == {"sysroot_linux-64"}
