#include "assets/assets.h"

#include "base/embed.h"

EMBED(style, STYLE_CSS)
EMBED(charts, CHART_JS)
EMBED(dashboard_page, DASHBOARD_HTML)
EMBED(dashboard_script, DASHBOARD_JS)
EMBED(report_page, REPORT_HTML)
EMBED(report_script, REPORT_JS)
EMBED(common_script, COMMON_JS)

struct span asset(enum asset which) {
    const struct span all[] = {style(),       charts(),        dashboard_page(), dashboard_script(),
                               report_page(), report_script(), common_script()};
    return all[which];
}
