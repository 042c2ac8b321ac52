#include "tests/shadow/store/contract.h"
#include "tests/shadow/store/server.h"

int main(void)
{
    return contract_run("redis", server_setup, server_teardown);
}
