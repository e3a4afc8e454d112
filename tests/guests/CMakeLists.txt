# Small guests for the host's own KVM, built as build/<preset>/guests/<name>. Their work runs in
# ring 3, because a software backend emulates ring 0.
enable_language(ASM)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" COMPILE_DEFINITIONS "" LINK_OPTIONS "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/guests)
set(layout ${CMAKE_CURRENT_SOURCE_DIR}/runtime/guest.ld)
add_compile_options(-O2 -Wall -Wextra)
add_link_options(-static)
add_custom_target(guests)

# These are programs for a Linux guest.
foreach(name exchange memcheck ring)
  add_executable(${name} linux/${name}.cc)
  add_dependencies(guests ${name})
endforeach()

if(NOT KVMCORE_ARCH STREQUAL x86_64)
  return()
endif()
add_compile_options(-ffreestanding -fno-pic -fno-exceptions -fno-stack-protector
                    -fno-asynchronous-unwind-tables -mgeneral-regs-only -mno-red-zone)
add_link_options(-nostdlib LINKER:--build-id=none,--no-warn-rwx-segments)

function(add_guest name)
  add_executable(guest_${name} ${ARGN})
  set_target_properties(guest_${name} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS ${layout})
  target_link_options(guest_${name} PRIVATE -T${layout})
  add_dependencies(guests guest_${name})
endfunction()

foreach(name chatter checker counter echo pacer racer report scribe stop toucher traveller)
  add_guest(${name} ${name}.cc runtime/start.S runtime/page_tables.S)
endforeach()
add_guest(large_racer racer.cc runtime/start.S runtime/page_tables.S)
target_compile_definitions(guest_racer PRIVATE RACER_MEBIBYTES=832)
target_compile_definitions(guest_large_racer PRIVATE RACER_MEBIBYTES=2048)
add_guest(scheduler scheduler.S runtime/page_tables.S)
add_guest(entry64 entry64.S)
add_guest(first_instruction first_instruction.S)
