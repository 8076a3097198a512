proa_add_plugin(xpu-sim borrowed.c chips.c collectives.c conv.c driver.c fft.c matmul.c)
target_link_libraries(xpu-sim PRIVATE m)
