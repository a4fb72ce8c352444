// A JVM uses SIGSEGV for null checks, stack overflows and safepoints. It prints
// what it finds after Troika has run kernels, and ends by SIGTERM. Its argument is the library of kernels.c.
public class Hosted {
    static native int countThreads(boolean hasBadPointer);

    static native void terminate();

    static volatile boolean isStopped;
    static volatile long spins;

    static int length(int[] array) {
        return array.length;
    }

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    static void spin() {
        while (!isStopped) spins++;
    }

    static void kernels() {
        System.out.println("kernels: " + countThreads(true) + " " + countThreads(false));
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        // Compiled code that has never met null has no test for it, and takes the signal.
        int[] array = new int[1];
        for (int i = 0; i < 100_000; i++) length(array);
        kernels();

        try {
            length(null);
        } catch (NullPointerException caught) {
            System.out.println("caught: null");
        }
        try {
            recurse(0);
        } catch (StackOverflowError caught) {
            System.out.println("caught: overflow");
        }
        Thread spinner = new Thread(Hosted::spin);
        spinner.start();
        while (spins < 1_000_000) Thread.yield();
        // Each collection stops the compiled loop at a safepoint.
        for (int i = 0; i < 3; i++) System.gc();
        kernels();
        isStopped = true;
        spinner.join();

        Runtime.getRuntime().addShutdownHook(new Thread(Hosted::kernels));
        terminate();
        Thread.sleep(Long.MAX_VALUE);
    }
}
