/* aborts: shows that a broken invariant ends the process. */
#pragma once

/* Runs `action` in a child process, which must abort with `words` on its standard error. */
void assert_aborts(void (*action)(void), const char *words);
