"""The `mcu` folder in CMake projects. Zephyr and ESP-IDF are stood in for by their few commands."""

import json
import shutil
from functools import cache

import pytest
from callers import affine

from rosec import api
from rosec.harness.program import ExecutionError
from rosec.harness.tools import MissingToolError, find_tool, run_tool

BUILD_FILES = {"CMakeLists.txt", "module.yml", "library.json", "library.properties"}
MAIN = """
#include "first.h"
#include "second.h"
int main(void) {
    float x[2] = {1, 1}, y[3], z[3];
    return first_run(x, y) || second_run(x, z) || second_self_test() || y[2] != 9 || z[2] != 18;
}
"""
PROJECTS = {
    "plain": """
        add_subdirectory(zephyr)
        target_link_libraries(app PRIVATE first::first second::second)
    """,
    "zephyr": """
        macro(zephyr_library)
          add_library(module STATIC)
        endmacro()
        function(zephyr_library_sources)
          target_sources(module PRIVATE ${ARGN})
        endfunction()
        function(zephyr_include_directories)
          target_include_directories(module PUBLIC ${ARGN})
        endfunction()
        set(ZEPHYR_CURRENT_MODULE_DIR "${CMAKE_SOURCE_DIR}")
        add_subdirectory(zephyr)
        target_link_libraries(app PRIVATE module)
    """,
    "esp-idf": """
        # It first looks for the component's requirements, as a script.
        file(WRITE early.cmake "macro(idf_component_register)\\nendmacro()\\n"
          "include(zephyr/CMakeLists.txt)")
        execute_process(COMMAND ${CMAKE_COMMAND} -DESP_PLATFORM=1 -P early.cmake
          WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
        function(idf_component_register)
          cmake_parse_arguments(arg "" "" "SRC_DIRS;INCLUDE_DIRS" ${ARGN})
          file(GLOB sources "${arg_SRC_DIRS}/*.c")
          add_library(component STATIC ${sources})
          target_include_directories(component PUBLIC ${arg_INCLUDE_DIRS})
        endfunction()
        set(ESP_PLATFORM 1)
        add_subdirectory(zephyr)
        target_link_libraries(app PRIVATE component)
    """,
}


@cache
def compiled(name, target="mcu"):
    is_second = name == "second"
    options = api.Options(target, name=name, self_test=is_second)
    return api.compile_model(affine(1 + is_second), options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("project", PROJECTS)
def test_a_project_builds_both_models_of_a_folder(tmp_path, project):
    if not shutil.which("cmake"):
        raise MissingToolError("cmake is not installed")
    for name in ("first", "second"):
        compiled(name).write(tmp_path / "zephyr")
    (tmp_path / "main.c").write_text(MAIN)
    head = "cmake_minimum_required(VERSION 3.19)\nproject(app C)\nadd_executable(app main.c)"
    (tmp_path / "CMakeLists.txt").write_text(head + PROJECTS[project])
    for command in (["cmake", "-B", "build"], ["cmake", "--build", "build"], ["build/app"]):
        run_tool(command[0], command, tmp_path)


def test_the_manifests_have_the_fields_that_are_required():
    files = compiled("first").files
    arduino = dict(line.split("=") for line in files["library.properties"].decode().splitlines())
    assert {*arduino} >= {"version", "author", "maintainer", "sentence", "paragraph", "url"}
    assert (arduino["name"], arduino["includes"]) == ("first", "first.h")
    assert {*json.loads(files["library.json"])} >= {"name", "version", "description"}


@pytest.mark.parametrize("own", sorted(BUILD_FILES))
def test_a_folder_with_a_build_file_of_its_own_gets_none(tmp_path, own):
    (tmp_path / own).write_bytes(b"mine")
    code = {name: data for name, data in compiled("first").files.items() if name not in BUILD_FILES}
    for _ in range(2):
        compiled("first").write(tmp_path)
        assert contents(tmp_path) == {**code, own: b"mine"}
        assert compiled("first").files_for(tmp_path) == code


def test_an_edited_build_file_stays_with_the_others(tmp_path):
    compiled("first").write(tmp_path)
    (tmp_path / "CMakeLists.txt").write_bytes(b"edited")
    compiled("first").write(tmp_path)
    assert contents(tmp_path) == {**compiled("first").files, "CMakeLists.txt": b"edited"}


@pytest.mark.parametrize(("name", "target"), [("host", "c"), ("library", "mcu")])
def test_a_model_that_needs_the_place_of_a_build_file_gets_it(tmp_path, name, target):
    for each in (compiled("first"), compiled(name, target), compiled("first")):
        each.write(tmp_path)
    needed = compiled(name, target).files.keys() - {"library.properties"}
    assert all(contents(tmp_path)[each] == compiled(name, target).files[each] for each in needed)


def test_a_16_bit_int_is_refused(tmp_path):
    compiled("first").write(tmp_path)
    command = [find_tool("clang"), "-ffreestanding", "-fsyntax-only", "first.h"]
    run_tool("clang", [*command, "--target=riscv32"], tmp_path)
    with pytest.raises(ExecutionError, match="needs a 32-bit core"):
        run_tool("clang", [*command, "--target=avr"], tmp_path)
