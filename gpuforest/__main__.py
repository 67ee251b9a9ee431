from gpuforest.cli import main

main()
