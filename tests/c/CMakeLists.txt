find_library(CMOCKA cmocka REQUIRED)

# A cmocka program, from test_<name>.c.
function(unit name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE ${CMOCKA} ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

unit(base base)
unit(cache allocator)
unit(graph analysis)
unit(trend analysis)
unit(ledger ledger pthread)
unit(recording engine)
unit(turnover engine)

add_library(builder STATIC builder.c)
target_link_libraries(builder PUBLIC engine ${CMOCKA})
foreach(name growth reserve native rules diagnosis report oom)
  unit(${name} builder)
endforeach()
