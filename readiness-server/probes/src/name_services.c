/* A static glibc still loads the modules that the machine's nsswitch.conf names, and crashes in common
 * ones, such as systemd's. This keeps it to the two sources that are built in. */

#include <nss.h>

__attribute__((constructor)) static void use_only_files_and_dns(void) {
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("hosts", "files dns");
}
