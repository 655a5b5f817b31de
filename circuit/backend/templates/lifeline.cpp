// The parent holds standard input open. When it ends, however it ends, so does this program.
#include <cstdlib>
#include <thread>
#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

static const bool _tied_to_parent = [] {
    std::thread([] {
        char ignored;
        if (read(0, &ignored, 1) <= 0) std::_Exit(1);
    }).detach();
    return true;
}();
