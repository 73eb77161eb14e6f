cmake_minimum_required(VERSION 3.18)
project(firmware C)

set(MODEL_DIR "" CACHE PATH "Where make_model.py wrote its files")

find_package(rosec REQUIRED)
rosec_add_model(vibration MODEL "${MODEL_DIR}/vibration.onnx" TARGET mcu
  OPTIONS --quantize "${MODEL_DIR}/readings.npy" --cpu=cortex-m4 --max-ram=4096)

add_executable(firmware main.c startup.c)
target_include_directories(firmware PRIVATE "${MODEL_DIR}")
target_link_libraries(firmware PRIVATE vibration::vibration)
target_link_options(firmware PRIVATE
  -nostartfiles --specs=nano.specs --specs=rdimon.specs "-T${CMAKE_CURRENT_SOURCE_DIR}/board.ld")
