# A user's project, which tests/install/run.sh copies out of the checkout.
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(tilec 0.1 REQUIRED)

foreach(library tilec static)
  add_executable(with_${library} attention.c)
  target_link_libraries(with_${library} PRIVATE tilec::${library} m)
endforeach()

add_custom_command(OUTPUT rope.h
  COMMAND tilec::command "${TILEC_KERNEL_DIR}/layers/rope.tile" --emit header --target all -o rope.h)
add_custom_target(header ALL DEPENDS rope.h)
