// Preloaded, so that no fuzzed name of an account reaches NSS, which may ask a server.
#include <pwd.h>
#include <string.h>

static int answer(int is_root, struct passwd *entry, struct passwd **result) {
    *entry = (struct passwd){"root", "x", 0, 0, "", "/root", "/bin/sh"};
    *result = is_root ? entry : NULL;
    return 0;
}

int getpwnam_r(const char *name, struct passwd *entry, char *buffer, size_t length, struct passwd **result) {
    return answer(strcmp(name, "root") == 0, entry, result);
}

int getpwuid_r(uid_t id, struct passwd *entry, char *buffer, size_t length, struct passwd **result) {
    return answer(id == 0, entry, result);
}
