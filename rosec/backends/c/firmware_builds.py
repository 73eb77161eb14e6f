"""What lets CMake, Zephyr, ESP-IDF, Arduino and PlatformIO take a microcontroller's folder.

Each of these files serves every model in the folder, so none lists the sources.
"""

import json

from rosec.backends.library import Library

_CMAKE_LISTS = """\
# Builds the networks that rosec has compiled into this folder, with the firmware's own flags.

# ESP-IDF first runs this file as a script, in which a project cannot begin.
if(ESP_PLATFORM)
  idf_component_register(SRC_DIRS "." INCLUDE_DIRS ".")
  return()
endif()

if(ZEPHYR_CURRENT_MODULE_DIR)
  file(GLOB sources CONFIGURE_DEPENDS "*.c")
  zephyr_library()
  zephyr_library_sources(${sources})
  zephyr_include_directories(.)
  return()
endif()

# After add_subdirectory, link NAME::NAME.
cmake_minimum_required(VERSION 3.18)
project(networks LANGUAGES C)

file(GLOB manifests CONFIGURE_DEPENDS "*.json")
foreach(manifest IN LISTS manifests)
  get_filename_component(name "${manifest}" NAME_WLE)
  file(GLOB sources CONFIGURE_DEPENDS "${name}.c" "${name}_self_test.c")
  if(sources)
    add_library(${name} STATIC ${sources})
    add_library(${name}::${name} ALIAS ${name})
    target_include_directories(${name} INTERFACE .)
    target_link_libraries(${name} INTERFACE -lm)
  endif()
endforeach()
"""
_ZEPHYR_MODULE = """\
# If this folder is named zephyr, its parent is a Zephyr module.
build:
  cmake: zephyr
"""
_VERSION, _SENTENCE = "1.0.0", "A trained network, compiled by rosec."


def build_files(library: Library) -> dict[str, str]:
    """NAME is an identifier, so it needs no quoting."""
    name = library.name
    arduino = {
        "name": name,
        "version": _VERSION,
        "author": "rosec",
        "maintainer": "rosec",
        "sentence": _SENTENCE,
        "paragraph": "It needs a 32-bit core.",
        "category": "Data Processing",
        "url": "",
        "architectures": "*",
        "includes": f"{name}.h",
    }
    # With Arduino's manifest alone, PlatformIO would keep the library from other frameworks.
    platformio = {
        "name": name,
        "version": _VERSION,
        "description": _SENTENCE,
        "frameworks": "*",
        "platforms": "*",
    }
    files = {
        "CMakeLists.txt": _CMAKE_LISTS,
        "module.yml": _ZEPHYR_MODULE,
        "library.properties": "".join(f"{key}={value}\n" for key, value in arduino.items()),
    }
    # That is the name of this model's own manifest, on some file systems in any case of letters.
    if name.lower() != "library":
        files["library.json"] = json.dumps(platformio, indent=2) + "\n"
    return files
