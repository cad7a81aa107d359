pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
paceline_library(paceline_report PUBLIC paceline_engine
  PRIVATE paceline_libarchive PkgConfig::RE2 PkgConfig::SQLITE Threads::Threads)
target_compile_definitions(paceline_report PRIVATE PACELINE_VERSION="${PROJECT_VERSION}")

find_file(CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js REQUIRED
  DOC "Chart.js 3, as in libjs-chart.js")
file(GLOB page_parts CONFIGURE_DEPENDS html/*.js html/*.css)
foreach(part IN LISTS page_parts CHART_JS)
  paceline_embed(paceline_report ${part})
endforeach()
