// Linked into the static Linux binary. glibc would otherwise load the modules that /etc/nsswitch.conf
// names, such as systemd's. They are built for the machine's own glibc, and can crash a program that
// carries another.
#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "a static relay needs glibc 2.34 or newer, which has `files` and `dns` built in"
#endif

__attribute__((constructor)) static void use_built_in_lookups(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
}
