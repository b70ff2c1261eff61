# Writes man pages from the program's own help, so that the two cannot disagree.
# cmake -DPROGRAM=<command> -DVERSION=<version> -DFOLDER=<output> -P man_pages.cmake

function(ask_help result)
  execute_process(COMMAND ${PROGRAM} ${ARGN} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\e" help "${help}")
  string(REPLACE "-" "\\-" help "${help}")
  string(REPLACE "'" "\\(aq" help "${help}")
  set(${result} "${help}" PARENT_SCOPE)
endfunction()

# Help is lines of usage, a paragraph, and then terms, each with its meaning in a second column.
function(write_page name summary help terms see_also)
  string(REGEX MATCH "^Usage: ([^\n]*(\n +unspool [^\n]*)*)\n(.*)" whole "${help}")
  set(body "${CMAKE_MATCH_3}")
  string(REGEX REPLACE "\n +" "\n.br\n" synopsis "${CMAKE_MATCH_1}")
  string(REPEAT " " 25 column)
  string(REGEX REPLACE "\n${column} +" "\n.br\n\\\\&" body "${body}")
  string(REGEX REPLACE "\n${column}" "\n\\\\&" body "${body}")
  string(REGEX REPLACE "\n  +([^ \n]+( [^ \n]+)*) *" "\n.TP\n\\\\fB\\1\\\\fR\n\\\\&" body "${body}")
  string(REPLACE "\n\n.TP" "\n.SH ${terms}\n.TP" body "${body}")
  string(REPLACE "\n\n" "\n.PP\n" body "${body}")
  string(REPLACE "\n\\&\n" "\n" body "${body}")
  string(TOUPPER ${name} title)
  set(status "0 if it is done, perhaps with warnings")
  if(name MATCHES "^unspool-(record|top)$")
    set(status "The command's own, or 126 or 127 if that could not be run")
  endif()
  string(APPEND status "; 1 if unspool failed; 2 for wrong usage")
  if(name STREQUAL "unspool-diff")
    string(APPEND status "; 3 for a regression past \\-\\-fail\\-over")
  endif()
  file(WRITE ${FOLDER}/${name}.1
       ".TH ${title} 1 \"\" \"unspool ${VERSION}\"\n.ad l\n.nh\n.SH NAME\n${name} \\- ${summary}\n"
       ".SH SYNOPSIS\n${synopsis}\n.SH DESCRIPTION\n${body}"
       ".SH EXIT STATUS\n${status}.\n"
       ".SH SEE ALSO\n${see_also}the manual in \\fIshare/doc/unspool\\fR.\n")
endfunction()

ask_help(overview)
string(REGEX MATCHALL "\n  [a-z0-9]+ " commands "${overview}")
foreach(command IN LISTS commands)
  string(STRIP ${command} command)
  string(REGEX MATCH "\n  ${command} +([^\n]*)" row "${overview}")
  set(summary "${CMAKE_MATCH_1}")
  ask_help(help ${command})
  write_page(unspool-${command} "${summary}" "${help}" OPTIONS ".BR unspool (1),\n")
  string(APPEND pages ".BR unspool\\-${command} (1),\n")
endforeach()
write_page(unspool "exact call stacks, with names and lines" "${overview}" COMMANDS "${pages}")
