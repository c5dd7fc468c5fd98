/* A host as people wrote them for the board. It also counts on char being unsigned. */
#include <e-hal.h>

int main()
{
    e_epiphany_t dev;
    char byte = 200;
    e_init(NULL);
    e_reset_system();
    e_open(&dev, 0, 0, 1, 1);
    ee_write_esys(E_SYS_CONFIG, 0x50000000);
    ee_write_reg(&dev, 0, 0, E_REG_IO_LINK_MODE_CFG, 1);
    ee_reset_core(&dev, 0, 0);
    printf("%d %d %d\n", byte, (int)sizeof(void *), e_load("missing.elf", &dev, 0, 0, E_FALSE));
    return 0;
}
