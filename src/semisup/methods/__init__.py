"""The catalogue. A method exported here gets its name, its help text and the shared tests."""

from semisup.methods.classical.self_training import SelfTraining as SelfTraining
from semisup.methods.consistency.mean_teacher import MeanTeacher as MeanTeacher
from semisup.methods.gan.improved_gan import ImprovedGAN as ImprovedGAN
from semisup.methods.graph.label_propagation import LabelPropagation as LabelPropagation
from semisup.methods.graph.label_spreading import LabelSpreading as LabelSpreading
from semisup.methods.graph.poisson import Poisson as Poisson
from semisup.methods.hybrid.fixmatch import FixMatch as FixMatch
from semisup.methods.pseudo_labeling.mpl import MPL as MPL
from semisup.methods.pseudo_labeling.noisy_student import NoisyStudent as NoisyStudent
from semisup.methods.supervised import Supervised as Supervised
